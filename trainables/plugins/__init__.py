"""Importing and hashing the code that a sweep file names."""
