"""The sections of a sweep file, as classes that validate them."""
