"""Track what a stream has received, so that it can resume on another worker.

Audio is a pure function of the request, and each segment starts afresh. So another worker can
speak the current segment again, and what it repeats is checked and dropped here.
"""

import hashlib

from mynah_cluster.wire.messages import Chunk, Resume, Word


class MismatchError(Exception):
    """The replayed audio differs from what was already sent, so the stream cannot resume."""


class ResumePoint:
    """The current segment's number, and the length and hash of its audio so far."""

    def __init__(self) -> None:
        self.fingerprint: str | None = None  # that a worker needs to resume the stream
        self.segment = 0
        self._capped = False
        self._before = 0  # bytes of the earlier segments
        self._received = 0  # and of this one
        self._digest = hashlib.sha256()
        self._to_replay = 0
        self._replay_digest = hashlib.sha256()
        self._timed_segment = -1
        self._reference = b""

    @property
    def has_begun(self) -> bool:
        return self.fingerprint is not None

    def rewind(self, *, was_lost: bool, alone: bool) -> Resume:
        """Expect the current segment again, from its start."""
        self._to_replay, self._replay_digest = self._received, hashlib.sha256()
        place = self.segment, self._before, self._received
        return Resume(*place, self._capped, was_lost, alone, self._reference)

    def take(self, chunk: Chunk) -> bytes:
        """Record a chunk, and return the part of its audio that is not a replay."""
        self.fingerprint = self.fingerprint or chunk.fingerprint
        self._reference = chunk.reference or self._reference
        if chunk.segment != self.segment:
            self.check_complete()
            self.segment, self._capped = chunk.segment, chunk.capped
            self._before += self._received
            self._received, self._digest = 0, hashlib.sha256()
        pcm = self._after_replay(chunk.pcm) if self._to_replay else chunk.pcm
        self._received += len(pcm)
        self._digest.update(pcm)
        return pcm

    def new_words(self, chunk: Chunk) -> tuple[Word, ...]:
        if not chunk.words or chunk.segment == self._timed_segment:
            return ()
        self._timed_segment = chunk.segment
        return chunk.words

    def check_complete(self) -> None:
        """Raise MismatchError if the segment ended before all of its audio was replayed."""
        if self._to_replay:
            raise MismatchError

    def _after_replay(self, pcm: bytes) -> bytes:
        repeated = pcm[: self._to_replay]
        self._replay_digest.update(repeated)
        self._to_replay -= len(repeated)
        if not self._to_replay and self._replay_digest.digest() != self._digest.digest():
            raise MismatchError
        return pcm[len(repeated) :]
