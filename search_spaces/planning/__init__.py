"""The trials, memory and disk that a sweep would need."""
