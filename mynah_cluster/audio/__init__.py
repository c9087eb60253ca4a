"""Audio on its way to a listener, and clips on their way to becoming voices."""
