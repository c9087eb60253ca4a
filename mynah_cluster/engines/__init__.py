"""The TTS models. Each implements the interface in `seam`, and `registry` finds it by name."""
