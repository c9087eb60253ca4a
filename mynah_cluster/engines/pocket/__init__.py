"""Kyutai's Pocket TTS: a causal transformer, a flow head that samples latents, and a codec."""
