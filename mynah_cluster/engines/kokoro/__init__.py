"""Kokoro-82M: a StyleTTS 2 model with an ALBERT encoder and an iSTFTNet decoder."""
