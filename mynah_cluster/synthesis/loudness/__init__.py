"""Find a voice's level by having it speak a fixed text, so that a request can set its loudness."""
