"""Name, store and look up cloned voices, and resolve the voice that a request names."""
