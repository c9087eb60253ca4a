import pytest

from mynah_cluster.audio.timing import aligned, estimated


def test_an_estimate_gives_long_words_longer_and_rests_at_a_comma():
    oh, wonderful, day = estimated(["Oh,", "wonderful", "day."], 2.0)
    assert oh[0] == 0 < oh[1] < wonderful[0] < wonderful[1] == day[0] < day[1] < 2.0
    assert wonderful[1] - wonderful[0] > 2 * (day[1] - day[0])


@pytest.mark.parametrize(
    ("ours", "theirs", "spans"),
    [
        ("abc", "abc", [(0, 1), (1, 2), (2, 3)]),
        ("a$c", "axyzc", [(0, 1), (1, 4), (4, 5)]),
        ("a$%c", "axc", [(0, 1), (1, 1.5), (1.5, 2), (2, 3)]),
        ("a$c", "ac", [(0, 1), (1, 1), (1, 2)]),
        ("ab", "", [(0, 0), (0, 0)]),
        ("", "ab", []),
        # The longest run in common, "abc", would pair the first phrase with the second.
        ("abc-aXc", "aYc-abc", [(index, index + 1) for index in range(7)]),
    ],
)
def test_alignment(ours, theirs, spans):
    assert aligned(ours, theirs) == spans
