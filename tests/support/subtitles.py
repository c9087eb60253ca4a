"""Read subtitles as a player does, with FFmpeg's demuxers and decoders."""

import io

import av


def parsed(text, name):
    """Return each cue's text as FFmpeg hands it to a renderer, in ASS, and its times."""
    with av.open(io.BytesIO(text.encode()), format={"vtt": "webvtt"}.get(name, name)) as file:
        return [
            (
                line.ass.decode().split(",", 8)[8],
                packet.pts / 1000,
                (packet.pts + packet.duration) / 1000,
            )
            for packet in file.demux()
            if packet.size
            for line in packet.decode()
        ]
