"""Unicode normalisation never sees a long run of marks."""

import unicodedata

import pytest

from mynah_cluster.text.clean import unicode_form


@pytest.mark.parametrize(("form", "decomposed"), [("NFC", "NFD"), ("NFD", "NFD"), ("NFKC", "NFKD")])
def test_every_character_that_decomposes_to_a_mark_counts_towards_a_run(form, decomposed):
    marks = [
        each
        for each in map(chr, range(0x20000))
        if unicodedata.combining(unicodedata.normalize(decomposed, each)[0])
    ]
    assert len(marks) > 900
    for mark in marks:
        assert unicode_form(form, mark * 100) == unicodedata.normalize(form, mark * 31)
