"""Place recordings and pauses in time.

Every position is a whole number of frames, so chapters and subtitles cannot drift from the audio.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Self

from mynah_cluster.book.document import Chapter
from mynah_cluster.book.frames import SAMPLE_RATE, FrameFormat
from mynah_cluster.book.plan import CHAPTER_END_PAUSE, Unit
from mynah_cluster.book.store import Store
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.wire.messages import Word

_JOINER = "\u2060"


class Clip(NamedTuple):
    """A unit's recording, and its place in frames from the start of its chapter."""

    unit: Unit
    key: str
    start: int
    end: int
    is_capped: bool


class Track(NamedTuple):
    """A chapter's clips, with silence between them."""

    chapter: Chapter
    clips: Sequence[Clip]
    length: int  # in frames


@dataclass(frozen=True)
class Timeline:
    """Tracks that play one after the other, as one file."""

    tracks: Sequence[Track]
    format: FrameFormat
    store: Store

    @classmethod
    def of(
        cls,
        chapters: Iterable[tuple[Chapter, Sequence[Unit]]],
        key_of: Callable[[str], str],
        frame_format: FrameFormat,
        store: Store,
        speed: float,
    ) -> Self:
        """Lay out chapters whose units are all in the store. `speed` shortens the pauses."""
        tracks, summaries = [], store.summaries()
        for chapter, units in chapters:
            clips, end = [], 0
            for unit in units:
                length, is_capped = summaries[key := key_of(unit.text)]
                start = end + frame_format.frames_in(unit.pause / speed)
                clips.append(Clip(unit, key, start, end := start + length, is_capped))
            tracks.append(
                Track(chapter, clips, end + frame_format.frames_in(CHAPTER_END_PAUSE / speed))
            )
        return cls(tracks, frame_format, store)

    @property
    def seconds(self) -> float:
        return self.format.seconds(sum(track.length for track in self.tracks))

    def only(self, track: Track) -> Self:
        return replace(self, tracks=[track])

    def placed(self) -> Iterator[tuple[int, Track]]:
        """Yield each track with the number of its first frame."""
        starts = accumulate((track.length for track in self.tracks), initial=0)
        return zip(starts, self.tracks, strict=False)

    def frames(self) -> Iterator[list[bytes]]:
        """Yield all the audio, in lists of frames: a clip with the pause before it, or a pause."""
        silence = [self.format.silence]
        for track in self.tracks:
            position = 0
            for clip in track.clips:
                yield silence * (clip.start - position) + self.store.frames(clip.key)
                position = clip.end
            yield silence * (track.length - position)

    def words(self) -> Iterator[Word]:
        """Yield the words as the book writes them, with their times."""
        for first, track in self.placed():
            for clip in track.clips:
                start = self.format.seconds(first + clip.start) + self.format.delay / SAMPLE_RATE
                said = [
                    Word(text, start + a, start + b) for text, a, b in self.store.words(clip.key)
                ]
                yield from _as_written(clip.unit, said)


def _as_written(unit: Unit, said: Sequence[Word]) -> Iterator[Word]:
    if not said:
        return
    captions = Captions()
    # Captions leaves tags out, but here what looks like one is the book's own text.
    captions.expect(
        [replace(x, written=x.written.replace("<", f"<{_JOINER}")) for x in unit.passages]
    )
    for word in (*captions.timed(said), *captions.rest()):
        yield Word(word.text.replace(_JOINER, ""), word.start, word.end)
