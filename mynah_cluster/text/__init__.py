"""Text on its way to a model: decoding, cleaning and cutting into segments."""
