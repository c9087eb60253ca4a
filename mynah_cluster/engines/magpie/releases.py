"""The supported Magpie release, and checks that tell it from others with the same file names."""

import math

import msgspec
from msgspec import Struct

from mynah_cluster.engines.hub import HubFile
from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.errors import ModelError

NAME = "v2607"
CODEC_NAME = "nemo-nano-codec-22khz-1.89kbps-21.5fps"
MODEL = HubFile(
    "nvidia/magpie_tts_multilingual_357m",
    "magpie_tts_multilingual_357m.nemo",
    "446bff55e1fe3d3aa29c771574e7d2b0fa322990",
)
CODEC = HubFile(
    f"nvidia/{CODEC_NAME}", f"{CODEC_NAME}.nemo", "fc00890b604aa2de298d2641ffc6c5f6caf8c4d7"
)
LICENCE = (
    "NVIDIA Open Model License, "
    "https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/"
)
# Keyed by the size of the text vocabulary and the frames per step.
RELEASES = {(2362, 1): "v2602", (3359, 2): NAME}


class _Quantizer(Struct, frozen=True):
    """The `vector_quantizer` section of a codec's config."""

    num_groups: int
    num_levels_per_group: tuple[int, ...]


class _Decoder(Struct, frozen=True):
    """The `audio_decoder` section of a codec's config."""

    target: str = msgspec.field(name="_target_")


class _Codec(Struct, frozen=True):
    """The fields of a codec's config that identify it."""

    sample_rate: int
    samples_per_frame: int
    vector_quantizer: _Quantizer
    audio_decoder: _Decoder

    def described(self) -> str:
        """Return the sample rate, bit rate and frame rate, as in NVIDIA's codec names."""
        quantizer, frames = self.vector_quantizer, self.sample_rate / self.samples_per_frame
        bits = quantizer.num_groups * math.log2(math.prod(quantizer.num_levels_per_group))
        return f"{self.sample_rate // 1000}khz-{bits * frames / 1000:.3g}kbps-{frames:.3g}fps"


def is_model(archive: Archive) -> bool:
    return "text_tokenizers" in archive.config


def is_codec(archive: Archive) -> bool:
    return "audio_decoder" in archive.config


def check_model(archive: Archive) -> None:
    rows, *_ = (*archive.tensors.shape("text_embedding.weight"), 0)
    stacking = archive.config.get("frame_stacking_factor", 1)
    release = next((name for sizes, name in RELEASES.items() if sizes == (rows, stacking)), None)
    if release != NAME:
        unknown = f"an unknown Magpie, with {rows} text tokens and a frame stacking of {stacking}"
        raise ModelError(
            f"{archive.path} is {f'Magpie {release}' if release else unknown}, "
            f"and only {NAME} is served; get that revision of {MODEL.repo}"
        )


def check_codec(archive: Archive) -> None:
    try:
        codec = msgspec.convert(archive.config, _Codec)
        figures, decoder = codec.described(), codec.audio_decoder.target.rpartition(".")[2]
    except (ValueError, ArithmeticError, msgspec.ValidationError) as error:
        raise _wrong_codec(archive, f"another kind of codec ({error})") from None
    if not CODEC_NAME.endswith(f"-{figures}"):
        raise _wrong_codec(archive, f"the codec {figures}")
    if decoder != "CausalHiFiGANDecoder":
        raise _wrong_codec(archive, f"a codec with a {decoder}")


def _wrong_codec(archive: Archive, what: str) -> ModelError:
    return ModelError(f"{archive.path} is {what}, but Magpie {NAME} needs {CODEC.repo}")
