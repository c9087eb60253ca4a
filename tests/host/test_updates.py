import os

import pytest

from mynah_cluster.errors import ConfigError
from mynah_cluster.host import updates


@pytest.fixture
def file():
    yield (descriptor := updates.create())
    os.close(descriptor)


def test_each_reader_gets_each_value_once_however_late_it_starts(file):
    early = updates.Reader(file, str)
    assert early.latest() is None
    for value in ("one", "two\nlines", "x" * 3_000_000):
        updates.publish(file, value)
        assert early.has_new and early.latest() == value
    assert not early.has_new and early.latest() is None
    assert updates.Reader(file, str).all_new()[:2] == ["one", "two\nlines"]


def test_a_value_is_not_read_until_it_is_whole(file):
    reader, line = updates.Reader(file, str), updates.encoded("whole")
    os.write(file, line[:3])
    assert reader.latest() is None
    os.write(file, line[3:])
    assert reader.latest() == "whole"


def test_text_that_is_not_unicode_is_refused(file):
    with pytest.raises(ConfigError, match="not valid UTF-8"):
        updates.publish(file, "\udcff")
    assert not updates.Reader(file, str).has_new
