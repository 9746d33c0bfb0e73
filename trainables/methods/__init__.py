"""The built-in methods: a package for each family, and a module for each method."""
