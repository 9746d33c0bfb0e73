"""The stress tests: attacks that try to bring forgotten answers back."""
