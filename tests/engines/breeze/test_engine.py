"""Breeze's parameters, its one voice for a text, and its fused depth loop."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from msgspec import structs

from mynah_cluster.engines.breeze.reference import Reference
from mynah_cluster.engines.breeze.tokenizer import Tokenizer
from mynah_cluster.engines.seam import Clone, Segment
from mynah_cluster.errors import MynahError
from mynah_cluster.runtime.kernels.executable import Executable
from mynah_cluster.worker.offline import reports_offline, speak_offline
from tests.support.speech import load, prefilled, run_segment, say, speak

pytestmark = pytest.mark.slow
PLAIN = Segment("The ferry is late.", 0, seed=1)
SEGMENTS = [
    replace(PLAIN, instructions="Go slowly.", guidance_scale=4, top_p=0.8),
    PLAIN,
    replace(PLAIN, instructions="Whisper.", guidance_scale=0, temperature=1.5, top_k=5),
    replace(PLAIN, instructions="Whisper.", top_p=0.3, repetition_penalty=2),
]
SENTENCES = [f"The ferry is late{'!' * n}." for n in range(12)]


@pytest.fixture(scope="module")
def engine(breeze_folder):
    return load(breeze_folder)


@pytest.fixture(scope="module")
def fused(breeze_folder):
    return load(breeze_folder, perf=["fused_depth"], threads=2)


def audio(engine, segment, **changes):
    return run_segment(engine, replace(segment, **changes)).tobytes()


def test_each_parameter_changes_the_audio_and_its_default_is_the_publishers(engine):
    instructed = replace(PLAIN, instructions="Go slowly.")
    changes = {"temperature": 0.5, "top_k": 3, "top_p": 0.5, "seed": 2}
    changes |= {"instructions": "Go on.", "guidance_scale": 4}
    changes |= {"repetition_penalty": 0.1}  # which forces a repeat, where none might come
    changed = {audio(engine, instructed, **{name: value}) for name, value in changes.items()}
    assert len(changed | {audio(engine, instructed)}) == len(changes) + 1
    defaults = {"temperature": 0.9, "top_k": 50, "top_p": 1, "repetition_penalty": 1.1}
    assert audio(engine, instructed, **defaults, guidance_scale=1) == audio(engine, instructed)
    assert audio(engine, PLAIN, instructions=" \n", guidance_scale=4) == audio(engine, PLAIN)
    assert audio(engine, PLAIN, instructions="\ufeffGo\r\nslowly. ") == audio(engine, instructed)


def test_guided_and_plain_rows_share_a_batch_in_either_depth_loop(engine, fused):
    assert engine.card.fingerprint == fused.card.fingerprint
    for each in (engine, fused):
        rows = {prefilled(each, segment): segment for segment in SEGMENTS}
        heard = dict.fromkeys(SEGMENTS, b"")
        while rows:
            for row, output in zip(list(rows), each.step(list(rows)), strict=True):
                heard[rows[row]] += output.audio.tobytes()
                if output.finished:
                    each.close(row)
                    del rows[row]
        assert [heard[s] == audio(engine, s) for s in SEGMENTS] == [True] * len(SEGMENTS)


def test_the_fused_loop_is_one_launch_and_holds_no_table_of_its_own(engine, fused):
    """The backbone, its head and the codec are a launch each."""
    for each, expected in ((engine, 3 + 2 * 15), (fused, 3 + 1)):
        rows = [prefilled(each, segment) for segment in SEGMENTS[:2]]
        each.step(rows)
        with mock.patch.object(Executable, "run", autospec=True, side_effect=Executable.run) as run:
            each.step(rows)
        assert run.call_count == expected
        assert np.shares_memory(each.model.depth._tables.embeddings, each.backbone.code_table)
        for row in rows:
            each.close(row)


def test_a_texts_first_three_seconds_are_the_reference_for_all_the_rest(engine, monkeypatch):
    monkeypatch.setattr(engine, "open", mock.Mock(wraps=engine.open))
    chunks = list(speak_offline(engine, speak("\n\n".join(SENTENCES))))
    references = [Reference.decode(call.args[0].reference) for call in engine.open.call_args_list]
    frames = np.bincount([chunk.segment for chunk in chunks if chunk.pcm])
    enough = next(n for n, each in enumerate(references) if each.is_enough)
    assert 1 < enough < len(SENTENCES) - 1
    assert [len(each.frames) for each in references[: enough + 1]] == [0, *frames.cumsum()[:enough]]
    assert set(references[enough:]) == {references[enough]}
    assert list(references[enough].transcript) == engine.tokenizer.tokens(
        " ".join(SENTENCES[:enough])
    )
    assert sum(bool(chunk.reference) for chunk in chunks) == enough


def test_a_text_in_several_requests_keeps_its_voice_on_another_worker(engine, fused):
    first, second = speak("No.\n\nGo on.", is_open=True), speak("It is six.")
    *_, last = reports_offline(engine, first)
    rest = say(fused, structs.replace(second, after=last.ends[0].progress))
    is_the_same = say(engine, first) + rest == say(engine, speak("No.\n\nGo on.\n\nIt is six."))
    assert is_the_same


def test_a_reference_is_prefilled_once_and_gives_the_same_audio_from_the_cache(breeze_folder):
    engine, codes = load(breeze_folder, slots=1), np.arange(48).reshape(3, 16)
    one, other = (Reference().followed_by([300 + n], codes).encode() for n in range(2))
    with mock.patch.object(
        engine.backbone.stepper, "pack", wraps=engine.backbone.stepper.pack
    ) as p:
        heard = [audio(engine, SEGMENTS[0], reference=each) for each in (one, one, other, one)]
    assert heard[0] == heard[1] == heard[3] != heard[2]
    assert p.call_count == 3  # one slot keeps one reference


def test_a_clones_keys_and_values_go_when_the_clone_does(breeze_folder):
    engine = load(breeze_folder)
    clone = Clone("key", Reference().followed_by([300], np.ones((3, 16), int)).encode())
    audio(engine, PLAIN, clone=clone)
    assert len(engine.backbone._prefixes) == 1
    del clone
    assert not engine.backbone._prefixes


def test_a_users_control_tokens_stay_text(breeze_folder):
    tokenizer = Tokenizer(breeze_folder / "tokenizer.json")
    for text in ("<ins_bos>", "<ins_eos>", "[S1]", "<|AUDIO|>", "<bos>"):
        assert tokenizer.tokens(text) == [tokenizer.tokens(character)[0] for character in text]


def test_the_longest_instructions_and_reference_fit_and_longer_ones_are_refused(engine):
    reference = Reference().followed_by([300] * 512, np.ones((858, 16), int)).encode()
    longest = replace(PLAIN, text="x" * 64, instructions="x" * 512, reference=reference)
    row = prefilled(engine, longest)
    engine.close(row)
    assert row.cap == 2048 - (514 + 859 + 580) + 1  # the last frame is not fed back
    for instructions in ("x" * 513, "x" * 100_000):
        with pytest.raises(MynahError, match=r"^instructions is too long.*more than 512 tokens"):
            say(engine, speak("No.", instructions=instructions))
