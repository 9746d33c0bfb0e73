"""Loading, adapters, chat templates, token scoring and generation."""
