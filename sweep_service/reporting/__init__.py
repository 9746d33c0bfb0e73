"""Tables and figures, as pure functions of the run folder."""
