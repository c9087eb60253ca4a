import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from mynah_cluster.engines import registry
from mynah_cluster.engines.piper.phonemes import Phonemizer
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import ModelError
from mynah_cluster.qualify.verify import floor_db
from tests.support.speech import load, run_segment, snr

TEXT = "After the long winter, the harbour opened again, and the first ferry left at dawn."


@pytest.fixture(scope="module")
def config(piper_graph):
    return json.loads(piper_graph.with_suffix(".onnx.json").read_text())


def whole_pass(graph, config, **more):
    ids = Phonemizer(config).ids(TEXT)
    feed = {"input": [ids], "input_lengths": [len(ids)], "scales": [0, 1, 0], **more}
    return onnxruntime.InferenceSession(str(graph)).run(None, feed)[0].ravel()


def test_the_windows_equal_the_published_graphs_whole_pass(piper_graph, config):
    actual = run_segment(load(piper_graph, "f32"), Segment(TEXT, 0, 0, temperature=0))
    assert snr(actual, whole_pass(piper_graph, config)) > 90


def test_a_local_multi_speaker_voice_with_nameless_nodes(piper_graph, config, tmp_path):
    """The real voice, with a speaker's embedding added where VITS adds it."""
    model = onnx.load(piper_graph)
    graph = model.graph
    for node in graph.node:  # the exporter gave the unused name "sid" to this voice's first weight
        node.input[:] = ["symbols" if name == "sid" else name for name in node.input]
    next(tensor for tensor in graph.initializer if tensor.name == "sid").name = "symbols"
    at, first = next((i, n) for i, n in enumerate(graph.node) if n.name == "/dec/conv_pre/Conv")
    table = np.random.default_rng(0).normal(0, 1, (3, 256, 1)).astype(np.float32)
    graph.initializer.append(numpy_helper.from_array(table, "speakers"))
    graph.input.append(helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, ["batch_size"]))
    graph.node.insert(at + 1, helper.make_node("Add", ["plain", "speaker"], [first.output[0]]))
    first.output[0] = "plain"
    graph.node.insert(0, helper.make_node("Gather", ["speakers", "sid"], ["speaker"]))
    for node in graph.node:
        node.name = ""
    path = tmp_path / "three voices.onnx"
    onnx.save(model, path)
    speakers = {"num_speakers": 3, "speaker_id_map": {"zoe": 0, "amy": 2}, "default_speaker_id": 2}
    path.with_suffix(".json").write_text(json.dumps(config | speakers), "utf-8-sig")

    engine = load(tmp_path, "f32")
    card = engine.card
    assert (card.name, card.default_voice) == ("piper/three voices", 2)
    assert [voice.name for voice in card.voices] == ["zoe", "1", "amy"]
    zoe, amy = (run_segment(engine, Segment(TEXT, n, 0, temperature=0)) for n in (0, 2))
    assert snr(amy, whole_pass(path, config, sid=[2])) > 90
    assert snr(zoe, amy) < 30
    on_kernels = load(tmp_path)
    assert on_kernels.card.precision == "mixed"
    assert snr(run_segment(on_kernels, Segment(TEXT, 2, 0, temperature=0)), amy) > 40


@pytest.mark.parametrize("text", ["A", TEXT])
def test_the_kernels_are_the_default_and_keep_to_the_f32_audio(piper_graph, text):
    engine, segment = load(piper_graph), Segment(text, 0, seed=7)
    ours, reference = run_segment(engine, segment), run_segment(load(piper_graph, "f32"), segment)
    assert engine.card.precision == "mixed"
    assert snr(ours, reference) > 40
    assert floor_db(ours, 22_050) == pytest.approx(floor_db(reference, 22_050), abs=1)


def test_a_graph_that_the_kernels_lack_runs_on_onnx_runtime_and_the_log_says_so(
    piper_graph, config, tmp_path, caplog
):
    model = onnx.load(piper_graph)
    next(node for node in model.graph.node if node.name == "/dec/Tanh").op_type = "Softsign"
    onnx.save(model, path := tmp_path / "soft.onnx")
    path.with_suffix(".json").write_text(json.dumps(config))
    for _ in ("converting", "from the cache"):
        caplog.clear()
        engine = load(path)
        assert engine.card.precision == "f32"
        assert "piper/soft runs on ONNX Runtime" in caplog.text and "Softsign" in caplog.text
    actual = run_segment(engine, Segment(TEXT, 0, 0, temperature=0))
    assert snr(actual, whole_pass(path, config)) > 90


def test_brackets_are_text_and_a_title_ends_no_sentence(piper_graph, config):
    phonemizer = Phonemizer(config)
    assert phonemizer.phonemes("A [[wiki]] link.") == phonemizer.phonemes("A [wiki] link.")
    segments = load(piper_graph).split("Dr. Oak left.\n\nHe ran.")
    assert list(segments) == ["Dr. Oak left.", "He ran."]


def test_asking_for_int8_is_answered_not_ignored(piper_graph, caplog):
    assert registry.prepare(str(piper_graph), ModelOptions("int8")).card.precision == "f32"
    assert "no int8 form" in caplog.text


FOREIGN = helper.make_model(helper.make_graph([], "other", [], [])).SerializeToString()


@pytest.mark.parametrize(
    ("graph", "change", "why"),
    [
        (slice(100_000), {}, "v.onnx is truncated or not an ONNX file"),
        (slice(None), {"num_speakers": 3}, "another voice's config"),
        (slice(None), {"phoneme_id_map": {"_": [0], "^": [1], "$": [256]}}, "ids up to 256"),
        (FOREIGN, {}, "v.onnx is not a Piper voice"),
        (b"", {}, "v.onnx is not a Piper voice"),
        (b"", None, "needs its config beside it, as v.onnx.json"),
        (b"", "{", "v.onnx.json is truncated"),
        (b"", {"audio": {}}, "sample_rate"),
        (b"", {"espeak": {"voice": "zz-nowhere"}}, "phonemiser does not start"),
        (b"", {"phoneme_type": "japanese"}, r"pip install 'piper-tts\[ja\]'"),
    ],
    ids=range(10),
)
def test_a_damaged_or_foreign_file_is_named(piper_graph, config, tmp_path, graph, change, why):
    path = tmp_path / "v.onnx"
    path.write_bytes(piper_graph.read_bytes()[graph] if isinstance(graph, slice) else graph)
    if change is not None:
        text = change if isinstance(change, str) else json.dumps(config | change)
        path.with_suffix(".onnx.json").write_text(text)
    with pytest.raises(ModelError, match=why):
        registry.prepare(str(path), ModelOptions())


def test_each_word_gets_its_own_phonemes_though_espeak_joins_and_splits_words(config):
    phonemizer = Phonemizer(config)
    text = "One of the iPhone - crates, had been in the sea."
    symbols = {ids[0]: symbol for symbol, ids in config["phoneme_id_map"].items()}
    ids = phonemizer.ids(text)
    assert "ɒvðɪʲ ˈaɪ fˈəʊn" in "".join(phonemizer.phonemes(text))
    words = ["".join(symbols[ids[at]] for at in word[::2]) for word in phonemizer.word_ids(text)]
    assert "|".join(words) == "wˈɒn|ɒv|ðɪʲ|ˈaɪ fˈəʊn||kɹˈeɪts|hɐd|bɪn|ɪn|ðə|sˈiː"
