"""Which stored results the fixes since their version of the scoring change. A module a fix."""
