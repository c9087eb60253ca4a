"""The front door speaks HTTP: it validates requests, and encodes the audio that comes back."""
