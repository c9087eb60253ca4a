"""Audio on its way to a listener: sample format, rate and container."""
