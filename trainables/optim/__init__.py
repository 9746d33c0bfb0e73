"""One optimizer a file, and the routing of parameters to them."""
