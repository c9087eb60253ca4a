"""What happens below ASGI: counting connections, pacing their input, and framing limits."""
