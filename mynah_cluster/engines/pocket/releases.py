"""Kyutai's releases, pinned to the revisions that `pocket-tts` 4.0.1 pins.

Weights, tokenizer and voices must match: a voice from other weights loads, but its speech never
stops.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from mynah_cluster.engines.hub import HubFile
from mynah_cluster.engines.pocket.prompt import TextRules
from mynah_cluster.engines.pocket.settings import Attention, Config, Flow

GATED_REPO = "kyutai/pocket-tts"
OPEN_REPO = "kyutai/pocket-tts-without-voice-cloning"
_VOICES_REVISION = "a7056f505a4a8ca72d8b5fb1440071d6f1a35739"


@dataclass(frozen=True)
class Language:
    """A language's tag, default voice, text rules and tokenizer revision."""

    tag: str
    default_voice: str
    rules: TextRules
    tokenizer_revision: str


def _european(remove_semicolons: bool = False, more: dict[str, str] | None = None) -> TextRules:
    unseen_in_training = dict.fromkeys('"“”„«»()[]', "") | {"–": ","}
    return TextRules(
        replace_characters=_APOSTROPHES | unseen_in_training | (more or {}),
        remove_semicolons=remove_semicolons,
    )


_APOSTROPHES = {"’": "'", "‘": "'"}
_ENGLISH_TOKENIZERS = "00eac05ed3d16bdc3f6b5d598874019c34a89214"
_FRENCH_TOKENIZERS = "8843db76457a91db32077edf8dfcd1c0e3e755fd"
_SMALL_TOKENIZERS = "08ffc58775e62aad9409511b9591c9af626270f3"
_OTHER_TOKENIZERS = "4e1e0a3e611c51c0b4ed8174fc10f32a54644303"

LANGUAGES = {
    "english": Language(
        "en", "alba", TextRules(replace_characters=_APOSTROPHES), _ENGLISH_TOKENIZERS
    ),
    "dutch": Language("nl", "daan", _european(), _OTHER_TOKENIZERS),
    "french": Language("fr", "estelle", _european(True, {":": ","}), _FRENCH_TOKENIZERS),
    "german": Language("de", "juergen", _european(True, {"—": ","}), _OTHER_TOKENIZERS),
    "italian": Language("it", "giovanni", _european(), _OTHER_TOKENIZERS),
    "portuguese": Language("pt", "rafael", _european(), _OTHER_TOKENIZERS),
    "spanish": Language("es", "lola", _european(more={"¡": "", "¿": ""}), _OTHER_TOKENIZERS),
}


@dataclass(frozen=True)
class Release:
    """One published model, and where its files are on the hub."""

    name: str
    gated_revision: str
    open_revision: str
    tokenizer_path: str | None = None  # where it is not beside the weights
    pads_short_prompts: bool = False
    flow: Flow = "lsd"
    millions: int | None = None  # its parameters, if it is one of the small releases

    @property
    def language(self) -> Language:
        return LANGUAGES[self.name.partition("_")[0]]

    @property
    def rules(self) -> TextRules:
        rules = self.language.rules
        dashes = dict.fromkeys("–—", ",") if self.millions else {}
        return replace(
            rules,
            replace_characters=rules.replace_characters | dashes,
            pad_with_spaces_for_short_inputs=self.pads_short_prompts,
        )

    @property
    def config(self) -> Config:
        config = Config(self.rules, flow=self.flow)
        if not self.millions:
            return config
        return replace(config, codec=_SMALL_CODEC, encoder=config.codec, stop_threshold=-1.0)

    @property
    def note(self) -> str:
        if self.millions:
            return f"{self.millions}M parameters"
        return f"{24 if self.name.endswith('_24l') else 6} layers"

    @property
    def gated_weights(self) -> HubFile:
        return HubFile(GATED_REPO, self._path("model.safetensors"), self.gated_revision)

    @property
    def open_weights(self) -> HubFile:
        return HubFile(OPEN_REPO, self._path("model.safetensors"), self.open_revision)

    @property
    def tokenizer(self) -> HubFile:
        if self.millions:
            return HubFile(OPEN_REPO, self._path("tokenizer.model"), _SMALL_TOKENIZERS)
        path = self.tokenizer_path or self._path("tokenizer.json")
        return HubFile(OPEN_REPO, path, self.language.tokenizer_revision)

    def voice(self, name: str) -> HubFile:
        return HubFile(OPEN_REPO, self._path(f"embeddings/{name}.safetensors"), _VOICES_REVISION)

    def _path(self, file: str) -> str:
        return f"languages/{self.name}/{file}"


# Each pair is the weights' revision in the gated repository, then in the open one.
_OCTOBER = "db04f0e653473e5c7333c69686ac92b7460b0c1d", _VOICES_REVISION
_SEPTEMBER = "983151f13aaeab1b13c1e5e3c2c383d49a9edf3f", "e7205b6ee50e654a5ea19f0e9df2b0813b05e921"
_EUROPEAN = "3e82814a68665eec246ff649b14c71331f955c06", "1e08e6a23401048648a9fdcfde2f89348215c2a7"
_SEPTEMBER_TOKENIZER = "languages/english_2026-09/tokenizer.json"
_SMALL_FLOWS: dict[int, Flow] = {2: "pointwise", 7: "drifting", 18: "drifting"}
_SMALL_CODEC = Attention(num_heads=4, context=50)

RELEASES = {
    release.name: release
    for release in (
        Release("english", *_OCTOBER),
        Release("english_2026-10", *_OCTOBER, _SEPTEMBER_TOKENIZER),
        Release(
            "english_2026-09_2",
            "7f364c05d1be3faf2b234cdbe4cbb68a026d4218",
            "575d14372df89a4534bcb989870a34e77544b09f",
            _SEPTEMBER_TOKENIZER,
        ),
        Release("english_2026-09", *_SEPTEMBER),
        Release("english_2026-09_24l", *_SEPTEMBER),
        Release(
            "english_2026-04",
            "19f95fe2df36e79fbd9f10008595cc4c977a0fcc",
            "d29db7978e464fb90cb3359ee0c69a273b9142cc",
        ),
        Release(
            "english_2026-04_24l",
            "492522650173a0653b7575cdc25ae09810e5d741",
            "e81d79e8194ad4c7ce879c87a4258ef20cbf2487",
        ),
        Release(
            "english_2026-01",
            "39592ff23c9ef80098bb74895d104c26275fe2c9",
            "d29db7978e464fb90cb3359ee0c69a273b9142cc",
            "tokenizer.json",
            pads_short_prompts=True,
        ),
        Release(
            "english_drifting_26-09",
            "75cfe24e3142233bb81887fed3482e9652bb4a6e",
            "a5ce31f3eba7a3b0cb9c24ba2015b098f278eaae",
            _SEPTEMBER_TOKENIZER,
            flow="drifting",
        ),
        *(
            Release(f"english_{size}m{tuned}_2026-10", *_OCTOBER, flow=flow, millions=size)
            for size, flow in _SMALL_FLOWS.items()
            for tuned in ("", "_refl")
        ),
        *(Release(name, *_EUROPEAN) for name in LANGUAGES if name != "english"),
        *(Release(f"{name}_24l", *_EUROPEAN) for name in ("french", "italian")),
        *(
            Release(f"{name}_24l", "2dd944b099d06bb9edbd221fef138685711d9bf0", _OTHER_TOKENIZERS)
            for name in ("dutch", "german", "portuguese", "spanish")
        ),
    )
}

OTHER_ARCHITECTURES: frozenset[str] = frozenset()  # the releases that are not served

_VOICES_BY_LICENCE = {
    "CC-BY-4.0": "alba anna azelma charles eponine eve fantine george jane mary michael paul vera",
    "CC0-1.0": "bill_boerst caro_davy javert marius peter_yearsley stuart_bell",
    "non-commercial": "cosette jean",
    "not established": "daan estelle giovanni juergen lola rafael",
}
VOICE_LICENCES = {
    voice: licence for licence, voices in _VOICES_BY_LICENCE.items() for voice in voices.split()
}
