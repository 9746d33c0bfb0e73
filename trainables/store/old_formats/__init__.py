"""Integrity checks for folders of formats 1 and 2, which have no checksums and no trial index."""
