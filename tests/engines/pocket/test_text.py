import random

import pytest

from mynah_cluster.engines.pocket.releases import RELEASES
from mynah_cluster.engines.pocket.settings import MAX_TOKENS
from mynah_cluster.engines.pocket.tokenizer import load_tokenizer
from mynah_cluster.synthesis.request import parse
from tests.support.speech import load

PARTS = [*'abc é世👍.,;!?’"()\n', " the ", " table", "<s>", "</s>", "\n\n", "x" * 90, ". "]


@pytest.mark.parametrize(
    ("release", "text", "prompt", "frames"),
    [
        ("english", "it’s here", "It's here.", 5),
        ("english", 'he said "wait for me now,"', 'He said "wait for me now."', 3),
        ("english_2026-01", "Go!", "        Go!", 5),
        ("french", "« oui ? », dit-il ; puis : non", "Oui ? dit-il , puis , non.", 3),
        ("spanish", "¿qué (tal)?", "Qué tal?", 5),
    ],
)
def test_the_rules(release, text, prompt, frames):
    rules = RELEASES[release].rules
    assert (rules.prompt(text), rules.frames_after_stop(text)) == (prompt, frames)


def test_both_tokenizer_formats_agree_even_on_text_that_looks_special(pocket_folder):
    tokenizers = [load_tokenizer(pocket_folder / f"tokenizer.{end}") for end in ("json", "model")]
    for text in ("Hello there, world.", "        Go!", "Café 世界 👍", "A <s> tag </s> <unk>."):
        first, second = (tokenizer.encode(text) for tokenizer in tokenizers)
        assert first == second
        assert min(first) > 3


@pytest.mark.parametrize(
    "marked",
    [
        "Sure thing! Of course. I can help with that.",
        # The second sentence fits alone, but not with the first.
        "Sure thing, my friend! The old ferry that crosses the northern channel was delayed for "
        "three hours|because the harbour master refused to open the gates until the fog had gone.",
    ],
    ids=["joined", "joined and cut"],
)
def test_a_short_sentence_is_never_a_prompt_while_text_follows(pocket_folder, marked):
    engine, text = load(pocket_folder), marked.replace("|", " ")
    request = parse({"input": text}, stream=False).speak(engine.card, 0)
    assert len(engine.tokens(text.partition("! ")[2])) <= MAX_TOKENS
    assert list(engine.split(request.text)) == marked.split("|")


def test_any_text_is_cut_into_prompts_that_the_model_takes(pocket_folder):
    engine, rng = load(pocket_folder), random.Random(0)
    for _ in range(150):
        text = "".join(rng.choices(PARTS, k=rng.randint(1, 120)))
        assert all(0 < len(engine.tokens(each)) <= MAX_TOKENS for each in engine.split(text))
