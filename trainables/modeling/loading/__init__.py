"""Finding a model's files, pinning them to their content, and loading them."""
