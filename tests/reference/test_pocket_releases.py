"""Our table of releases and our text rules against the configs and code of `pocket-tts`."""

import random

import pytest
from pocket_tts import default_parameters
from pocket_tts.models.text_chunking import prepare_text_prompt
from pocket_tts.utils.config import CONFIGS_DIR, load_config
from pocket_tts.utils.utils import _ORIGINS_OF_PREDEFINED_VOICES, get_predefined_voice

from mynah_cluster.engines.pocket import folder, settings
from mynah_cluster.engines.pocket.releases import OTHER_ARCHITECTURES, RELEASES, VOICE_LICENCES
from mynah_cluster.errors import ModelError
from tests.reference import oracle

CONFIGS = {path.stem: load_config(path) for path in CONFIGS_DIR.glob("*.yaml")}


def url(file):
    return f"hf://{file.repo}/{file.path}@{file.revision}"


def test_every_release_with_the_flow_head_is_served_and_the_rest_refused():
    with_flow_head = {name for name, c in CONFIGS.items() if c.flow_lm.flow.type == "lsd"}
    assert set(RELEASES) == with_flow_head
    assert set(CONFIGS) - with_flow_head == OTHER_ARCHITECTURES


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
    ours, theirs = settings.Config(RELEASES[name].rules), CONFIGS[name]
    assert language == RELEASES[name].language
    assert config.rules == ours.rules
    assert ours.temperature == theirs.default_temperature
    assert ours.stop_threshold == theirs.default_eos_threshold
    assert ours.codec.context == theirs.mimi.transformer.context
    assert ours.backbone.num_heads is ours.codec.num_heads is None
    for transformer in (theirs.flow_lm.transformer, theirs.mimi.transformer):
        assert transformer.d_model == 64 * transformer.num_heads
        assert transformer.max_period == ours.backbone.max_period == ours.codec.max_period


@pytest.mark.parametrize("name", sorted(OTHER_ARCHITECTURES))
def test_another_architectures_config_is_refused(name):
    with pytest.raises(ModelError, match=r"flow_lm\.flow\.type"):
        folder._read_config(CONFIGS_DIR / f"{name}.yaml", name)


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
