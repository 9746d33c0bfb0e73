"""From a sweep file and its overrides to cells, or to an error that names the key and line."""
