"""Name an audiobook's files, and write them: one M4B, or a folder with an MP3 for each chapter."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mynah_cluster.api.saving import failures_named
from mynah_cluster.book.document import Chapter, Metadata
from mynah_cluster.book.frames import AAC, MP3, FrameFormat
from mynah_cluster.book.writing import containers
from mynah_cluster.book.writing.outputs import Outputs
from mynah_cluster.book.writing.timeline import Timeline
from mynah_cluster.errors import ConfigError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.synthesis.subtitles import WRITERS

_MP4_SUFFIXES = (".m4b", ".m4a")
_FILE_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,3}")  # not that of a folder named "Vol. 2"
_NOT_IN_NAMES = re.compile(r'[\s<>:"/\\|?*]+')  # on any file system that a player may have
_LONGEST_TITLE_BYTES = 120


@dataclass(frozen=True)
class Destination:
    """Where an audiobook goes."""

    path: Path
    is_folder: bool
    chapter_count: int  # of the whole book
    subtitles: Path | None = None  # one file for all the audio
    sidecar_suffix: str | None = None  # of a file of subtitles beside each MP3

    @classmethod
    def parse(cls, output: str, subtitles: str | None, chapter_count: int) -> Self:
        """Read --output, and --subtitles, which is a file or else a format."""
        path = Path(os.path.normpath(expanded(output)))
        suffix = "" if output.endswith("/") or path.is_dir() else path.suffix.lower()
        is_folder = suffix not in _MP4_SUFFIXES
        if output == "-" or (is_folder and _FILE_SUFFIX.fullmatch(suffix)):
            advice = "name an .m4b file, or a folder for MP3s, as in book/"
            raise ConfigError(f"cannot write {quoted(output)}; {advice}")
        if is_folder and path.exists() and not path.is_dir():
            raise ConfigError(f"cannot write into {path}: it is not a folder")
        if not subtitles:
            return cls(path, is_folder, chapter_count)
        if (kind := subtitles.lower()) in WRITERS:
            if is_folder:
                return cls(path, is_folder, chapter_count, sidecar_suffix=f".{kind}")
            return cls(path, is_folder, chapter_count, path.with_suffix(f".{kind}"))
        if _kind(file := expanded(subtitles)) not in WRITERS:
            raise ConfigError(f"--subtitles must end in .srt or .vtt, not {quoted(subtitles)}")
        return cls(path, is_folder, chapter_count, file)

    @property
    def format(self) -> FrameFormat:
        return MP3 if self.is_folder else AAC

    @property
    def work_file(self) -> Path:
        return self.path.parent / f"{self.path.name}.work"

    def files(self, chapters: Sequence[Chapter]) -> Iterator[Path]:
        """Yield every file that will be written."""
        for audio in map(self.audio_file, chapters) if self.is_folder else [self.path]:
            yield audio
            if self.sidecar_suffix:
                yield audio.with_suffix(self.sidecar_suffix)
        if self.subtitles:
            yield self.subtitles

    def audio_file(self, chapter: Chapter) -> Path:
        if not self.is_folder:
            return self.path
        title = _NOT_IN_NAMES.sub(" ", chapter.title).encode()[:_LONGEST_TITLE_BYTES]
        digits = max(2, len(str(self.chapter_count)))
        name = f"{chapter.number:0{digits}} {title.decode(errors='ignore').strip()}"
        return self.path / f"{name.rstrip('. ')}.mp3"

    def refuse_to_shorten(self, chapter_count: int) -> None:
        """Keep a trial of some chapters from replacing an M4B that has more."""
        if self.is_folder or not self.path.exists():
            return
        if (count := containers.chapter_count(self.path)) > chapter_count:
            raise ConfigError(
                f"{self.path} has {count} chapters, and --chapters would leave {chapter_count}; "
                "choose another name, or give --force to replace it"
            )

    def write(self, timeline: Timeline, metadata: Metadata, outputs: Outputs) -> None:
        if self.is_folder:
            self._write_folder(timeline, metadata, outputs)
        else:
            with outputs.replacing(self.path) as partial:
                containers.write_m4b(partial, timeline, metadata)
        if self.subtitles:
            _write_subtitles(self.subtitles, timeline, outputs)

    def _write_folder(self, timeline: Timeline, metadata: Metadata, outputs: Outputs) -> None:
        with failures_named(str(self.path)):
            self.path.mkdir(exist_ok=True)
        for track in timeline.tracks:
            path, own = self.audio_file(track.chapter), timeline.only(track)
            with outputs.replacing(path) as partial:
                containers.write_mp3(partial, own, metadata, self.chapter_count)
            if self.sidecar_suffix:
                _write_subtitles(path.with_suffix(self.sidecar_suffix), own, outputs)
        if len(timeline.tracks) == self.chapter_count:
            # An edit may have renamed or renumbered chapters, which would then play twice.
            stems = {self.audio_file(track.chapter).stem.casefold() for track in timeline.tracks}
            others = [x for x in self.path.glob("[0-9][0-9]*") if x.stem.casefold() not in stems]
            outputs.remove_ours(others)


def _kind(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _write_subtitles(path: Path, timeline: Timeline, outputs: Outputs) -> None:
    with outputs.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(WRITERS[_kind(path)](timeline.words()))
