"""Giving every trial the rows and plug-ins that were hashed when the sweep started."""
