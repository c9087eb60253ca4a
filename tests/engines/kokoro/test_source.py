"""Finding Kokoro's files, in a folder or on a mock of the hub, and refusing wrong ones."""

import numpy as np
import pytest

from mynah_cluster.catalog import Voice
from mynah_cluster.engines import registry
from mynah_cluster.engines.kokoro import detection, source, voices
from mynah_cluster.engines.kokoro.phonemes import LANGUAGES
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import ModelError
from mynah_cluster.frontdoor.http.kokoro_fastapi import LANGUAGE_CODES
from tests.support import kokoro_folders
from tests.support.cluster import mynah, one_error
from tests.support.mock_hub import mock_hub

STYLES = kokoro_folders.styles(0)


@pytest.fixture
def folder(kokoro_folder, tmp_path):
    return kokoro_folders.write(tmp_path / "mine", ["bf_alice", "emma", "bf_emma"])


@pytest.fixture
def hub(kokoro_folder, tmp_path):
    with mock_hub(tmp_path) as hub:
        for file in (source.GRAPH, source.TOKENIZER):
            hub.add(file, kokoro_folder / file.path)
        yield hub


def prepare(model, precision=None):
    return registry.prepare(str(model), ModelOptions(precision))


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "truncated or not a Kokoro voice: it has 0 bytes"),
        (STYLES[:509].tobytes(), "truncated"),
        (STYLES.tobytes() + b"\0", "truncated"),
        (STYLES.tobytes() * 2, "it has 1,044,480 bytes"),
        (STYLES.tobytes()[4:] + np.float32("nan").tobytes(), "not finite"),
        (STYLES[:300].tobytes() + bytes(210 * 1024), "all zeros"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04" + STYLES.tobytes(), "PyTorch"),
    ],
    ids=range(8),
)
def test_a_damaged_voice_is_named(folder, data, why):
    (folder / "voices/bf_alice.bin").write_bytes(data)
    with pytest.raises(ModelError, match=rf"bf_alice\.bin .*{why}"):
        prepare(folder)


def test_a_voice_that_links_to_nothing_is_named(folder):
    (folder / "voices/af_gone.bin").symlink_to(folder / "nowhere")
    with pytest.raises(ModelError, match=r"cannot read the voice .*af_gone\.bin"):
        prepare(folder)


def test_a_voice_of_512_rows_gives_its_first_510(tmp_path):
    np.concatenate([STYLES, STYLES[:2]]).tofile(tmp_path / "af.bin")
    assert np.array_equal(voices.read(tmp_path / "af.bin"), STYLES)


@pytest.mark.parametrize("part", ["", "onnx", "onnx/model.onnx"])
def test_a_folder_is_found_by_its_graph_too_and_its_best_voice_comes_first(folder, part):
    (folder / "voices/._bf_emma.bin").write_bytes(b"left by macOS")
    card = prepare(folder / part).card
    assert (card.name, card.default_voice) == ("kokoro/mine", 0)
    assert card.voices == (
        Voice("bf_emma", "Apache-2.0", "en-GB"),
        Voice("bf_alice", "Apache-2.0", "en-GB"),
        Voice("emma", None, "en-US"),
    )


@pytest.mark.parametrize("part", ["onnx/model.onnx", "tokenizer.json", "voices/*.bin"])
def test_a_missing_part_is_named(folder, part):
    for file in list(folder.glob(part)):
        file.unlink()
    with pytest.raises(ModelError) as caught:
        prepare(folder)
    assert f"{folder} has no {part}; add that" in str(caught.value)


@pytest.mark.parametrize("name", ["mine/onnx/model_q4.onnx", "mine/model.onnx", "kokoro-v1.0.onnx"])
def test_another_graph_is_not_taken_for_a_piper_voice(folder, name):
    (folder.parent / name).touch()
    with pytest.raises(ModelError, match=r"name kokoro/v1\.0, or a folder with onnx/model\.onnx"):
        prepare(folder.parent / name)


def test_a_piper_voice_is_left_to_piper_wherever_it_is(folder):
    for name in ("kokoro.onnx", "kokoro.onnx.json"):
        (folder / name).touch()
    assert not detection.recognises(folder / "kokoro.onnx")


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("kokoro/v2", "choose from: v1.0"),
        ("v1.0", "as in kokoro/v1.0"),
        ("pocket", "as in pocket/english"),
    ],
)
def test_a_wrong_name_says_what_to_type(model, why):
    with pytest.raises(ModelError, match=why):
        prepare(model)


def test_the_front_door_knows_the_same_letters():
    assert LANGUAGE_CODES == LANGUAGES


def test_refused_voices_are_reported_before_the_graph_is_downloaded(hub):
    message = one_error(mynah("pull", "kokoro/v1.0", env=hub.env), 1)
    assert "its voices were refused" in message
    assert "npm pack kokoro-js" in message
    assert not [path for _, path in hub.requests if path.endswith(".onnx")]


def test_it_starts_with_the_voices_that_came_and_then_needs_no_network(hub, kokoro_folder):
    def add(names):
        for name in names:
            hub.add(source.voice_file(name), kokoro_folder / "voices/af_heart.bin")

    add(voices.PUBLISHED[:2])
    assert b"has only 2 of its voices" in mynah("pull", "kokoro", env=hub.env).stderr
    add(voices.PUBLISHED)
    listed = mynah("pull", "kokoro", env=hub.env).stdout
    assert b"kokoro/v1.0 is ready" in listed
    assert b"es voices (licence: Apache-2.0): ef_dora, em_alex, em_santa" in listed

    hub.requests.clear()
    assert mynah("pull", "kokoro/v1.0", env=hub.env).stdout == listed
    assert hub.requests == []
