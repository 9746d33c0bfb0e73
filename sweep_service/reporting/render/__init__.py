"""Tables and charts in each output format."""
