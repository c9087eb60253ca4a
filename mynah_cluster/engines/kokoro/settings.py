"""Kokoro's sizes, and what conversion hands to the engine through `PreparedModel.settings`."""

from msgspec import Struct

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 600
STFT_SIZE, STFT_HOP = 20, 5
STYLE_SIZE = 128  # a voice has two such vectors: the decoder's, and then the encoder's
DECODER = "decoder"
SYMBOLS = "symbols.txt"  # their number, in the encoder's folder
STYLES = "styles.npy"


class Settings(Struct, frozen=True):
    """The cache's folders for each part of the model."""

    encoder: str
    decoder: str
    voices: str
    phonemes: str
    vocabulary: dict[str, int]
