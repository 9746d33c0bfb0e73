"""A reader for each file format. `trainables.data.formats` chooses among them."""
