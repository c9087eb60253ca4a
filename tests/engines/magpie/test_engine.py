"""Magpie's sampling, its fused graph and its limits, beyond the conformance suite."""

import random
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.magpie.text import MAX_TOKENS
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import ModelError
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.text_stream import with_passages
from mynah_cluster.text.spoken import normalize
from mynah_cluster.worker.offline import speak_offline
from tests.support import magpie_parity as parity
from tests.support import magpie_stand_in, nemo_file
from tests.support import magpie_weights as weights
from tests.support.speech import load, prefilled, run_segment, speak

SEGMENTS = [
    Segment("Oui.", 0, seed=1, language="fr"),
    Segment("Le bac est en retard, ce soir encore. " * 5, 1, seed=2, language="fr", top_k=3),
    Segment("Hello there.", 2, seed=3, temperature=0),
    Segment("Grazie mille.", 4, seed=4, language="it", temperature=1.5, top_k=100_000),
    Segment("Non.", 3, seed=5, language="fr", temperature=0.2),
]
STEPS = 3


@pytest.fixture(scope="module")
def wide_folder(tmp_path_factory, magpie_folder):
    """A wider model, since only long sums are cut into blocks whose order could vary."""
    shape = {"width": 320, "heads": 5, "cross_width": 128, "encoder_layers": 1, "decoder_layers": 2}
    size = replace(weights.SMALL, **shape, guided_layers=(1,), aligning_layers=(0, 1))
    with mock.patch.multiple(weights, AUDIO_IDS=136, AUDIO_END=129):  # which is quicker to convert
        return beside_the_codec(magpie_folder, tmp_path_factory.mktemp("wide"), size)


def beside_the_codec(magpie_folder, folder, size, **inference_parameters):
    config, files = magpie_stand_in.generator_config(size)
    config["inference_parameters"] |= inference_parameters
    nemo_file.write(folder / "other.nemo", config, weights.generator(size), files)
    (folder / "codec.nemo").symlink_to(magpie_folder / magpie_stand_in.CODEC)
    return folder


def heard(engine, rows):
    """Step, and return the audio and the decoder's cache, which shows bits that change no code."""
    outputs, read = engine.step(rows), engine.decoder.stepper.cache
    return [
        [each.tobytes() for each in (output.audio, read(2 * row.slot), read(2 * row.slot + 1))]
        for row, output in zip(rows, outputs, strict=True)
    ]


@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.slow
def test_the_same_bits_alone_or_among_others_on_more_threads_and_fused(wide_folder, precision):
    alone, expected = load(wide_folder, precision, slots=3), {}
    for segment in SEGMENTS:
        row = prefilled(alone, segment)
        expected[segment] = [heard(alone, [row])[0] for _ in range(STEPS)]
        alone.close(row)

    engine = load(wide_folder, precision, slots=3, threads=2, perf=["fused_depth"])
    rng, waiting, prefilling, stepping = random.Random(0), SEGMENTS[::-1], {}, {}
    widths = set()
    while waiting or prefilling or stepping:
        if waiting and len(prefilling) + len(stepping) < 3:
            segment = waiting.pop()
            prefilling[engine.open(segment)] = expected[segment]
        for row in [row for row in prefilling if engine.prefill(row)]:
            stepping[row] = prefilling.pop(row)
        if stepping and rng.random() < 0.4:
            rows = rng.sample(list(stepping), rng.randint(1, len(stepping)))
            widths.add(len(rows))
            for row, actual in zip(rows, heard(engine, rows), strict=True):
                is_the_same = actual == stepping[row].pop(0)
                assert is_the_same
                if not stepping[row]:
                    del stepping[row]
                    engine.close(row)
    assert widths == {1, 2, 3}
    parity.assert_the_same_bits(alone, engine)


def test_the_fused_graph_is_reported_and_keeps_the_fingerprint_and_one_copy_of_each_weight(
    wide_folder,
):
    plain, fused = (
        registry.prepare(str(wide_folder), ModelOptions(perf=frozenset(perf)))
        for perf in ([], ["fused_depth", "int8_kv"])
    )
    assert (plain.card.precision, plain.card.perf_options) == ("int8", ())
    assert fused.card.perf_options == ("fused_depth",)
    assert fused.card.fingerprint == plain.card.fingerprint
    stepwise = sum(
        each.stat().st_size for each in Path(plain.settings["graphs"]).glob("depth*.weights")
    )
    added = sum(
        each.stat().st_size for each in Path(fused.settings["fused_depth"]).parent.iterdir()
    )
    assert added < 0.01 * stepwise


def test_each_field_of_a_segment_changes_the_audio(magpie_folder):
    engine = parity.load_with(magpie_folder, max_decoder_steps=2)
    usual = Segment("Oui.", 0, seed=1, language="fr")

    def audio(**changes):
        return run_segment(engine, replace(usual, **changes)).tobytes()

    changes = {"seed": 2, "number": 1, "voice": 1, "language": "it", "temperature": 1, "top_k": 5}
    assert len({audio(), *(audio(**{name: each}) for name, each in changes.items())}) == 7
    assert audio() == audio(temperature=0.6, top_k=80)
    assert audio(temperature=0) == audio(temperature=0, seed=2) == audio(top_k=1)


def test_the_length_cap_is_the_archives_max_decoder_steps(magpie_folder):
    engine = parity.load_with(magpie_folder, max_decoder_steps=6)
    row = prefilled(engine, parity.SEGMENT)
    outputs = [engine.step([row])[0] for _ in range(3)]
    assert [(len(each.audio), each.finished, each.capped) for each in outputs] == [
        *[(2048, False, False)] * 2,
        (2048, True, True),
    ]


def test_no_stop_comes_before_the_fewest_frames(magpie_folder):
    def frames(fewest):
        engine = parity.load_with(magpie_folder, min_generated_frames=fewest)
        return len(run_segment(engine, parity.ENDINGS[0])) // 1024

    assert frames(4) < 12 <= frames(12)


def test_the_longest_text_is_prefilled_in_slices_and_a_longer_one_takes_no_slot(magpie_folder):
    engine = load(magpie_folder, "f32", slots=1)
    longest = Segment("a" * (MAX_TOKENS - 2), 0, seed=0, language="fr")
    assert len(engine.tokens(longest.text, "fr")) == MAX_TOKENS
    with pytest.raises(ValueError, match=f"up to {MAX_TOKENS} tokens"):
        engine.open(replace(longest, text=longest.text + "a"))
    engine.close(engine.open(longest))
    row = engine.open(longest)
    assert [engine.prefill(row) for _ in range(8 + 7 + 1)] == [False] * 15 + [True]
    assert np.isfinite(engine.step([row])[0].audio).all()


def test_a_way_of_decoding_that_we_lack_is_refused(magpie_folder, tmp_path):
    beside_the_codec(magpie_folder, tmp_path, weights.SMALL, eos_detection_method="argmax_all")
    with pytest.raises(ModelError, match=r"not an architecture that we serve.*argmax_all"):
        registry.prepare(str(tmp_path), ModelOptions())


def test_a_sentence_with_no_sound_is_a_short_silence_that_holds_its_own_words(magpie_folder):
    engine, captions = load(magpie_folder), Captions()
    passages = normalize("Привет, дорогой мир! Hello there.", "en")
    captions.expect(passages)
    chunks = list(speak_offline(engine, with_passages(speak("", timed=True), passages)))
    words = captions.timed([word for chunk in chunks for word in chunk.words])
    assert [word.text for word in words] == ["Привет,", "дорогой", "мир!", "Hello", "there."]
    assert words[2].end <= 0.2 <= words[3].start < words[4].start < words[4].end
    assert not any(chunks[0].pcm)

    rows = [prefilled(engine, each) for each in (Segment("Мир.", 0, seed=1), SEGMENTS[2])]
    silent, sounding = engine.step(rows)
    assert silent.finished and not silent.audio.any()
    assert np.array_equal(sounding.audio, run_segment(engine, SEGMENTS[2])[: len(sounding.audio)])
