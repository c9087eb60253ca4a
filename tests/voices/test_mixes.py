import random

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.voices.resolve import preset_speaker
from tests.support.fake_engine import AllAtOnce, card

PLAIN, MIXER = card(voices=("ann", "c++ (old)")), AllAtOnce.card
ENGLISH = [voice.name for voice in MIXER.voices[:5]]


@pytest.mark.parametrize(
    ("voice", "preset", "mix"),
    [
        ("af_sky+af_heart", 2, ((2, 0.5), (0, 0.5))),
        (" EF_dora (3) + alloy( 1.0 ) ", 5, ((5, 0.75), (1, 0.25))),
        ("af_sky+af_heart(2)+af_sky", 2, ((2, 0.5), (0, 0.5))),
        ("af_heart+jf_alpha", 0, ((0, 0.5), (6, 0.5))),
        ("ef_dora(0)+af_sky", 5, ((2, 1.0),)),
        ("af_sky(2)", 2, ()),
        ("af_sky+af_heart(0)", 2, ()),
    ],
)
def test_a_mix_is_shares_of_the_voices_of_the_model_that_has_them(voice, preset, mix):
    speaker = preset_speaker([PLAIN, MIXER], voice=voice)
    assert (speaker.card, speaker.preset, speaker.mix) == (MIXER, preset, mix)


def test_a_name_that_looks_like_a_mix_is_still_a_name():
    assert preset_speaker([MIXER, PLAIN], voice="c++ (old)").name == "c++ (old)"


@pytest.mark.parametrize(
    ("voice", "why"),
    [
        ("af_sky+nobody", "unknown voice 'nobody' for kokoro/fake; choose from: af_heart"),
        ("af_sky+shimmer", "unknown voice 'shimmer'"),
        ("af_sky+", "'' is neither a name nor name"),
        ("af_sky(2", "neither a name nor name"),
        ("af_sky(2)-af_heart(1)", "neither a name nor name"),
        *((f"af_sky({w})+af_heart", "a weight must be") for w in ("", "-1", "nan", "inf", "x")),
        ("af_sky(0)+af_heart(0.0)", "all of its weights are 0"),
        ("+".join(["af_sky"] * 17), "17 voices, and the limit is 16"),
        ("a+" * 100_000, "the limit is 1,000"),
        ("jf_alpha+af_sky", r"mynah-cluster\[ja\]"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_mix_is_explained(voice, why):
    with pytest.raises(RequestError, match=why) as caught:
        preset_speaker([MIXER], voice=voice)
    assert (caught.value.param, len(str(caught.value)) < 300) == ("voice", True)


def test_a_model_that_cannot_mix_says_so():
    with pytest.raises(RequestError, match="Voices cannot be mixed here"):
        preset_speaker([PLAIN, MIXER], model="fake/model", voice="ann+ann")


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_gives_back_its_proportions_and_any_damage_to_it_is_a_request_error(seed):
    rng = random.Random(seed)
    for _ in range(200):
        names = rng.sample(ENGLISH, rng.randint(2, 5))
        weights = [
            rng.choice([1, rng.randint(1, 99), round(rng.uniform(0.1, 9), 2)]) for _ in names
        ]
        terms = (n if w == 1 else f"{n}({w})" for n, w in zip(names, weights, strict=True))
        text = rng.choice(["+", " + "]).join(terms)
        indices, shares = zip(*preset_speaker([MIXER], voice=text).mix, strict=True)
        assert [ENGLISH[index] for index in indices] == names
        assert shares == pytest.approx([weight / sum(weights) for weight in weights])

        at, noise = rng.randrange(len(text)), rng.choice([*"+-(). 0e\n٣", "1e-320", "9e99", ""])
        try:
            mix = preset_speaker(
                [MIXER], voice=text[:at] + noise + text[at + rng.randint(0, 3) :]
            ).mix
        except RequestError:
            continue
        assert not mix or sum(share for _, share in mix) == pytest.approx(1)
        assert all(share > 0 for _, share in mix)
