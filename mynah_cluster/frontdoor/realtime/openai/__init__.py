"""OpenAI's Realtime protocol, as text to speech."""
