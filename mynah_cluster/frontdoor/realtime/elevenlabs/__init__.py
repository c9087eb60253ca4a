"""The WebSockets of ElevenLabs' API, and the fields that its HTTP routes share with them."""
