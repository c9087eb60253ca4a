"""Read a Pocket model from a local folder with the hub's layout. Nothing is written there."""

from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml
from msgspec import Struct

from mynah_cluster.engines.pocket.convert import PocketFiles
from mynah_cluster.engines.pocket.detection import WEIGHTS
from mynah_cluster.engines.pocket.prompt import TextRules
from mynah_cluster.engines.pocket.releases import LANGUAGES, Language
from mynah_cluster.engines.pocket.settings import SAMPLE_RATE, Attention, Config, Flow
from mynah_cluster.engines.pocket.voices import read_voice
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError

# Settings that change the computation but no tensor's name, with the only supported value.
_REQUIRED = {
    "mimi.sample_rate": SAMPLE_RATE,
    "mimi.seanet.pad_mode": "constant",
    "mimi.seanet.n_residual_layers": 1,
    "mimi.decoder_seanet.pad_mode": "constant",
    "mimi.decoder_seanet.n_residual_layers": 1,
}


class _Section(Struct):
    """The `flow_lm` or `mimi` section of config.yaml."""

    transformer: Attention
    decoder_transformer: Attention | None = None


class _KyutaiConfig(Struct):
    """The fields that we read from Kyutai's config.yaml."""

    flow_lm: _Section = msgspec.field(default_factory=lambda: _Section(Attention()))
    mimi: _Section = msgspec.field(default_factory=lambda: _Section(Attention(context=250)))
    weights_path: str | None = None
    default_temperature: float = 0.3
    default_eos_threshold: float = -4.0


def read_folder(folder: Path) -> PocketFiles:
    tokenizers = [folder / "tokenizer.json", folder / "tokenizer.model"]
    tokenizer = next(filter(Path.is_file, tokenizers), None)
    if tokenizer is None:
        raise ModelError(f"{folder} has neither tokenizer.json nor tokenizer.model")
    # macOS leaves a hidden ._name beside each file that it copies.
    voices = {path.stem: path for path in folder.glob("embeddings/[!.]*.safetensors")}
    if not voices:
        raise ModelError(f"{folder} has no voices: expected embeddings/<voice>.safetensors")

    name = folder.resolve().name
    if (folder / "config.yaml").exists():
        config, language = _read_config(folder / "config.yaml", name)
    else:
        language = LANGUAGES["english"]
        head_size = read_voice(min(voices.values())).shape[4]
        attention = Tensors.open(folder / WEIGHTS) / "flow_lm.transformer.layers.0.self_attn"
        heads = attention.shape("out_proj.weight")[-1] // head_size
        config = Config(language.rules, backbone=Attention(num_heads=heads))
    return PocketFiles(name, language, config, folder / WEIGHTS, tokenizer, voices)


def _read_config(path: Path, folder_name: str) -> tuple[Config, Language]:
    try:
        document = yaml.safe_load(path.read_bytes())
        rules = msgspec.convert(document, TextRules)
        kyutai = msgspec.convert(document, _KyutaiConfig)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise ModelError(f"{path} is not a Pocket config: {' '.join(str(error).split())}") from None
    for key, served in _REQUIRED.items():
        if (found := _lookup(document, key)) not in (None, served):
            raise ModelError(f"{path} sets {key} to {found!r}, and only {served!r} is served")
    flow: Any = _lookup(document, "flow_lm.flow.type") or "lsd"
    if flow not in get_args(Flow):
        served = ", ".join(get_args(Flow))
        raise ModelError(f"{path} sets flow_lm.flow.type to {flow!r}, and only {served} are served")

    config = Config(
        rules,
        backbone=kyutai.flow_lm.transformer,
        codec=kyutai.mimi.decoder_transformer or kyutai.mimi.transformer,
        temperature=kyutai.default_temperature,
        stop_threshold=kyutai.default_eos_threshold,
        flow=flow,
        encoder=kyutai.mimi.transformer,
    )
    # The file does not state its language, but its hub path does, and so may the folder's name.
    hub_folder = (kyutai.weights_path or "").partition("/languages/")[2]
    named = (name for hint in (hub_folder, folder_name) for name in LANGUAGES if name in hint)
    return config, LANGUAGES[next(named, "english")]


def _lookup(document: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document
