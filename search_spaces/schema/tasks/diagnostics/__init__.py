"""Settings of the diagnostics, which measure how an optimizer changed a winner."""
