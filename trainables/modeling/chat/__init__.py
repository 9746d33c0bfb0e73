"""Chat templates: from rows and prompts to tokens and labels."""
