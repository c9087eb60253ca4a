"""Kokoro's constants, and the settings of a converted model."""

from msgspec import Struct

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 600
STFT_SIZE, STFT_HOP = 20, 5
STYLE_SIZE = 128  # a voice has two such vectors: the decoder's, and then the encoder's
DECODER = "decoder"
SYMBOLS = "symbols.txt"  # holds the number of symbols, in the encoder's folder
STYLES = "styles.npy"


class Settings(Struct, frozen=True):
    """The cache folder of each part of the model, passed in `PreparedModel.settings`."""

    encoder: str
    decoder: str
    voices: str
    phonemes: str
    vocabulary: dict[str, int]
