"""What to run: the sweep file's schema, its cells and the presets."""
