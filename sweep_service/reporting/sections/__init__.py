"""What the report says, with one module for each section.

To add a section, write a module here with a function that yields its tables and charts, and add a
line to `SECTIONS` in `outline.py`. `generations.py` is a short example.
"""
