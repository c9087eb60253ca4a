"""The HTTP routes of ElevenLabs' API."""
