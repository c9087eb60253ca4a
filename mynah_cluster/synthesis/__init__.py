"""A speech request with no transport: its fields, its voice, its text in pieces, and resuming."""
