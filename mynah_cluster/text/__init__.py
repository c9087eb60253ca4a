"""Text normalisation: decode, clean, spell out and split text before a model reads it."""
