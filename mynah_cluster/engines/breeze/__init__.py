"""BreezeBlue's Breeze TTS 2: a text encoder, a backbone, a depth decoder and a codec."""
