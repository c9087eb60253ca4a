"""Our table of releases and our text rules against the configs and code of `pocket-tts`."""

import random

import pytest
from pocket_tts import default_parameters
from pocket_tts.models.text_chunking import prepare_text_prompt
from pocket_tts.utils.config import CONFIGS_DIR, load_config
from pocket_tts.utils.utils import _ORIGINS_OF_PREDEFINED_VOICES, get_predefined_voice

from mynah_cluster.engines.pocket import folder, settings
from mynah_cluster.engines.pocket.releases import RELEASES, VOICE_LICENCES
from tests.reference import oracle

CONFIGS = {path.stem: load_config(path) for path in CONFIGS_DIR.glob("*.yaml")}


def url(file):
    return f"hf://{file.repo}/{file.path}@{file.revision}"


def test_every_release_is_served():
    assert set(RELEASES) == set(CONFIGS)


def test_the_preset_voices():
    assert set(VOICE_LICENCES) == set(_ORIGINS_OF_PREDEFINED_VOICES)


@pytest.mark.parametrize("name", RELEASES)
def test_hub_paths_and_revisions(name):
    release, config = RELEASES[name], CONFIGS[name]
    assert url(release.gated_weights) == config.weights_path
    assert url(release.open_weights) == config.weights_path_without_voice_cloning
    assert url(release.tokenizer) == config.flow_lm.lookup_table.tokenizer_path
    for voice in VOICE_LICENCES:
        assert url(release.voice(voice)) == get_predefined_voice(name, voice)
    assert release.language.default_voice == default_parameters.get_default_voice_for_language(name)


@pytest.mark.parametrize("name", RELEASES)
def test_a_releases_settings_are_those_of_its_config(name):
    config, language = folder._read_config(CONFIGS_DIR / f"{name}.yaml", "elsewhere")
    ours, theirs = RELEASES[name].config, CONFIGS[name]
    assert language == RELEASES[name].language
    assert config.rules == ours.rules
    assert ours.temperature == theirs.default_temperature
    assert ours.stop_threshold == theirs.default_eos_threshold
    assert ours.flow == theirs.flow_lm.flow.type
    for shape, transformer in (
        (ours.backbone, theirs.flow_lm.transformer),
        (ours.codec, theirs.mimi.decoder_transformer or theirs.mimi.transformer),
        (ours.encoder or ours.codec, theirs.mimi.transformer),
    ):
        width = getattr(transformer, "attn_dim", None) or transformer.d_model
        assert (shape.num_heads or width / 64) == transformer.num_heads
        assert shape.context == getattr(transformer, "context", None)
        assert shape.max_period == transformer.max_period


@pytest.mark.parametrize("name", RELEASES)
def test_text_rules(name):
    config, rules, rng = CONFIGS[name], RELEASES[name].rules, random.Random(name)
    words = ["hello", "Élan", "l’eau", "über", "ßo", "3.5", "it's", "¿qué", "¡sí", "well-known"]
    wraps = ["{}"] * 6 + ['"{}"', "“{}”", "„{}“", "« {} »", "({})", "[{}]", "‘{}’", '"{}?"']
    marks = [""] * 6 + [*".,;:!?…", " –", " —", " -", "..."]

    def prepare(text):
        flags = config.append_terminal_punctuation, config.capitalize_first_letter
        padding = config.pad_with_spaces_for_short_inputs
        return prepare_text_prompt(
            text, padding, config.remove_semicolons, *flags, config.replace_characters
        )

    for _ in range(500):
        parts = range(rng.randint(1, 8))
        text = " ".join(
            rng.choice(wraps).format(rng.choice(words)) + rng.choice(marks) for _ in parts
        )
        # The reference prepares the whole text, and then each chunk of it again.
        prompt, frames = prepare(prepare(text)[0])
        assert (rules.prompt(text), rules.frames_after_stop(text)) == (prompt, frames + 2), text


def test_the_length_cap_and_the_token_limit(pocket_folder):
    model = oracle.load(pocket_folder)
    assert settings.MAX_TOKENS == default_parameters.MAX_TOKEN_PER_CHUNK
    for tokens in range(1, settings.MAX_TOKENS + 1):
        assert settings.frame_cap(tokens) == model._estimate_max_gen_len(tokens)
