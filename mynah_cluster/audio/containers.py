"""The bytes around a codec's packets.

FFmpeg's muxers make a header exact by seeking back to it. These can give theirs at any time, so a
stream and a whole file share one body, and an abandoned response leaves nothing to close.
"""

import hashlib
import struct
import zlib

from mynah_cluster.audio.pcm import SAMPLE_BYTES

_LARGEST_UINT32 = 0xFFFFFFFF


class Container:
    """Bare packets, one after another. Subclasses add a header, framing or both."""

    blocks_per_second = 50

    def __init__(self, sample_rate: int, kilobits: int) -> None:
        self.sample_rate = sample_rate
        self.kilobits = kilobits
        self._samples = 0
        self._packets = 0

    @property
    def block_samples(self) -> int:
        """How much audio the codec is given at a time."""
        return self.sample_rate // self.blocks_per_second

    def header(self, body_bytes: int | None) -> bytes:
        return b""

    def wrap(self, pcm: bytes, packets: list[bytes], last: bool) -> bytes:
        """The body's next bytes, from a block and the packets that the codec gave for it."""
        self._samples += len(pcm) // SAMPLE_BYTES
        self._packets += len(packets)
        return b"".join(packets)


class Wav(Container):
    def header(self, body_bytes: int | None) -> bytes:
        """The plain 44-byte header: some clients skip exactly that many bytes."""
        size = _LARGEST_UINT32 if body_bytes is None else min(body_bytes, _LARGEST_UINT32)
        rate = self.sample_rate
        riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, _LARGEST_UINT32), b"WAVE")
        layout = struct.pack(
            "<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * SAMPLE_BYTES, SAMPLE_BYTES, 16
        )
        return riff + layout + struct.pack("<4sI", b"data", size)


class Flac(Container):
    blocks_per_second = 25

    def __init__(self, sample_rate: int, kilobits: int) -> None:
        super().__init__(sample_rate, kilobits)
        self._checksum = hashlib.md5(usedforsecurity=False)

    def header(self, body_bytes: int | None) -> bytes:
        """The signature and STREAMINFO, in which zero stands for unknown."""
        samples, checksum = (self._samples, self._checksum.digest()) if body_bytes else (0, b"")
        layout = _bits((self.sample_rate, 20), (0, 3), (16 - 1, 5), (samples, 36))
        info = struct.pack(">HH6x8s16s", self.block_samples, self.block_samples, layout, checksum)
        return b"fLaC" + _bits((1, 1), (0, 7), (len(info), 24)) + info

    def wrap(self, pcm: bytes, packets: list[bytes], last: bool) -> bytes:
        self._checksum.update(pcm)
        return super().wrap(pcm, packets, last)


class Mp3(Container):
    """Led by an Info frame, which tells players the length and what the codec added to it."""

    _ENCODER_DELAY = 576
    _FRAMES_AND_BYTES_FOLLOW = 0b11
    # The header's code for each MPEG version, and its sample rates in the order of their codes.
    _VERSIONS = (
        (3, (44_100, 48_000, 32_000)),
        (2, (22_050, 24_000, 16_000)),
        (0, (11_025, 12_000, 8_000)),
    )
    _MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
    _MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)

    @property
    def _is_mpeg1(self) -> bool:
        return self.sample_rate >= 32_000

    @property
    def block_samples(self) -> int:
        return 1152 if self._is_mpeg1 else 576

    def header(self, body_bytes: int | None) -> bytes:
        frame_bytes = self.block_samples * self.kilobits * 1000 // (8 * self.sample_rate)
        if body_bytes is None:
            counts, padding, size = struct.pack(">I", 0), 0, 0
        else:
            size = min(frame_bytes + body_bytes, _LARGEST_UINT32)
            counts = struct.pack(">III", self._FRAMES_AND_BYTES_FOLLOW, self._packets, size)
            padding = self._packets * self.block_samples - self._ENCODER_DELAY - self._samples
        added = _bits((self._ENCODER_DELAY, 12), (max(padding, 0), 12))
        lame_tag = struct.pack(">9s12x3s4xI2x", b"LAME3.100", added, size)
        frame = self._silent_frame_start() + b"Info" + counts + lame_tag
        return (frame + _lame_checksum(frame)).ljust(frame_bytes, b"\0")

    def _silent_frame_start(self) -> bytes:
        version, rates = next(entry for entry in self._VERSIONS if self.sample_rate in entry[1])
        kilobits = self._MPEG1_KILOBITS if self._is_mpeg1 else self._MPEG2_KILOBITS
        side_information = bytes(17 if self._is_mpeg1 else 9)
        start = _bits(
            (0x7FF, 11),
            (version, 2),
            (0b011, 3),  # layer III, no checksum
            (kilobits.index(self.kilobits), 4),
            (rates.index(self.sample_rate), 2),
            (0b00_11_000100, 10),  # unpadded, mono, an original
        )
        return start + side_information


class Adts(Container):
    """AAC with seven bytes ahead of each packet, and no place for the length of the whole."""

    _RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)

    @property
    def block_samples(self) -> int:
        return 1024

    def wrap(self, pcm: bytes, packets: list[bytes], last: bool) -> bytes:
        return b"".join(self._prefix(packet) + packet for packet in packets)

    def _prefix(self, packet: bytes) -> bytes:
        return _bits(
            (0xFFF1, 16),  # MPEG-4, no checksum
            (1, 2),  # the low complexity profile
            (self._RATES.index(self.sample_rate), 4),
            (0b0_001_0000, 8),  # mono
            (7 + len(packet), 13),
            (0x7FF, 11),  # a variable bit rate
            (0, 2),  # one packet
        )


class OggOpus(Container):
    """One page a block, as RFC 7845 lays it out. Positions count 48 kHz samples at any rate."""

    blocks_per_second = 25
    _CLOCK = 48_000
    _PACKET_TICKS = 960
    _ENCODER_DELAY = 312
    _SERIAL = 1
    _FIRST_PAGE, _LAST_PAGE = 0b010, 0b100
    _HEADER_PAGES = 2

    def __init__(self, sample_rate: int, kilobits: int) -> None:
        super().__init__(sample_rate, kilobits)
        self._pages = self._HEADER_PAGES

    def header(self, body_bytes: int | None) -> bytes:
        head = struct.pack("<8sBBHI3x", b"OpusHead", 1, 1, self._ENCODER_DELAY, self.sample_rate)
        vendor = b"mynah"
        tags = b"OpusTags" + struct.pack("<I", len(vendor)) + vendor + struct.pack("<I", 0)
        return self._page(0, [head], flags=self._FIRST_PAGE) + self._page(1, [tags])

    def wrap(self, pcm: bytes, packets: list[bytes], last: bool) -> bytes:
        super().wrap(pcm, packets, last)
        if last:  # a position short of the packets' end makes players drop the padding
            position = self._ENCODER_DELAY + self._samples * self._CLOCK // self.sample_rate
        else:
            position = self._packets * self._PACKET_TICKS
        self._pages += 1
        return self._page(self._pages - 1, packets, position, self._LAST_PAGE if last else 0)

    def _page(self, number: int, packets: list[bytes], position: int = 0, flags: int = 0) -> bytes:
        lacing = b"".join(b"\xff" * (len(p) // 255) + bytes([len(p) % 255]) for p in packets)
        before = struct.pack("<4sxBqII", b"OggS", flags, position, self._SERIAL, number)
        after = bytes([len(lacing)]) + lacing + b"".join(packets)
        return before + _ogg_checksum(before + bytes(4) + after) + after


def _bits(*fields: tuple[int, int]) -> bytes:
    """Pack (value, width) pairs, most significant first."""
    packed = total = 0
    for value, width in fields:
        packed, total = packed << width | value, total + width
    return packed.to_bytes(total // 8)


_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _ogg_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and without its two inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), _LARGEST_UINT32) ^ _LARGEST_UINT32
    return mirrored.to_bytes(4).translate(_MIRRORED)


def _lame_checksum(data: bytes) -> bytes:
    """CRC-16/ARC."""
    checksum = 0
    for byte in data:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ (0xA001 if checksum & 1 else 0)
    return checksum.to_bytes(2)
