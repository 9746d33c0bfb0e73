"""TOFU: A Task of Fictitious Unlearning for LLMs (arXiv 2401.06121)."""
