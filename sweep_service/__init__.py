"""Many trials: scheduling, tracking, reporting and the command line."""
