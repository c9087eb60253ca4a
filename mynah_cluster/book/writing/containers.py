"""Write a timeline as an M4B or an MP3 file, with tags and a cover. Nothing is encoded."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from mynah_cluster.book.document import Cover, Metadata
from mynah_cluster.book.frames import SAMPLE_RATE
from mynah_cluster.book.writing.sample_table import SampleTable
from mynah_cluster.book.writing.timeline import Timeline

_TIME_BASE = Fraction(1, SAMPLE_RATE)
_BIT_EXACT = {"fflags": "+bitexact"}  # no version strings
_AUDIOBOOK = "2"  # as iTunes numbers the kinds of media


def write_m4b(path: Path, timeline: Timeline, metadata: Metadata) -> None:
    table, samples = SampleTable(timeline.format.samples), timeline.format.samples
    options = _BIT_EXACT | {"brand": "M4B ", "movie_timescale": "1000"}
    with av.open(str(path), "w", "mp4", container_options=options) as file:
        file.metadata.update(_tags(metadata, title=metadata.title, media_type=_AUDIOBOOK))
        file.set_chapters(
            [
                {
                    "id": track.chapter.number,
                    "start": first * samples,
                    "end": (first + track.length) * samples,
                    "time_base": _TIME_BASE,
                    "metadata": {"title": track.chapter.title},
                }
                for first, track in timeline.placed()
            ]
        )
        _mux(file, timeline, map(table.add, timeline.frames()), metadata.cover)
    table.write_into(path)


def write_mp3(path: Path, timeline: Timeline, metadata: Metadata, chapter_count: int) -> None:
    """Write a timeline of one chapter."""
    (track,) = timeline.tracks
    # More players read ID3 2.3 than 2.4. At a constant bit rate they need no Xing frame to seek.
    options = _BIT_EXACT | {"id3v2_version": "3", "write_xing": "0"}
    with av.open(str(path), "w", "mp3", container_options=options) as file:
        number = f"{track.chapter.number}/{chapter_count}"
        file.metadata.update(_tags(metadata, title=track.chapter.title, track=number))
        _mux(file, timeline, timeline.frames(), metadata.cover)


def chapter_count(path: Path) -> int:
    """Count the chapters of an M4B that `write_m4b` wrote."""
    with av.open(str(path), "r", "mp4") as file:
        return len(file.chapters())


def _tags(metadata: Metadata, **own: str) -> Mapping[str, str]:
    tags = {"album": metadata.title, "artist": metadata.author, "album_artist": metadata.author}
    return {name: text for name, text in (tags | {"genre": "Audiobook"} | own).items() if text}


def _mux(
    file: OutputContainer, timeline: Timeline, runs: Iterable[list[bytes]], cover: Cover | None
) -> None:
    """Write each run of frames as one packet."""
    audio = cast(
        av.AudioStream, file.add_stream(timeline.format.name, SAMPLE_RATE, {"flags": "+bitexact"})
    )
    audio.layout = "mono"
    if cover:
        picture = file.add_mux_stream(cover.codec, width=cover.width, height=cover.height)
        picture.disposition = Disposition.attached_pic
        picture.metadata["comment"] = "Cover (front)"
        file.mux(_packet(cover.data, picture, 0, 1))
    position = 0
    for frames in runs:
        duration = len(frames) * timeline.format.samples
        file.mux(_packet(b"".join(frames), audio, position, duration))
        position += duration


def _packet(data: bytes, stream: Stream, start: int, duration: int) -> "av.Packet[Stream]":
    packet: av.Packet[Stream] = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, _TIME_BASE, True
    packet.pts = packet.dts = start
    packet.duration = duration
    return packet
