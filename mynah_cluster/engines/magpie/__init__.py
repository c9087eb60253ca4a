"""NVIDIA's MagpieTTS: a text encoder, a guided decoder, a local transformer, and NanoCodec."""
