"""The numbers of a report, read from the run folder. Nothing here draws, formats or writes."""
