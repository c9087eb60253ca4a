"""A rate limit that allows bursts."""


class TokenBucket:
    """Holds up to `burst` tokens, and gains `rate` of them a second. It may go into debt."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._full_at = 0.0

    def take(self, tokens: float, now: float) -> float:
        """Take tokens, and return the seconds until the bucket is out of debt."""
        self._full_at = max(self._full_at, now) + tokens / self._rate
        return max(0.0, self._full_at - now - self._burst / self._rate)
