import random
from contextlib import suppress
from pathlib import Path

import pytest

from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.text.files import decode, decoded, read_settings

TEXT = "Café — it’s open.\r\nПривет, мир.\r\n"
RUSSIAN = "Привет, мой добрый старый мир."


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_needs_no_flag(encoding):
    assert decode(TEXT.encode(encoding), "a.txt") == TEXT


@pytest.mark.parametrize("saved", [TEXT, "\ufeff" + TEXT, f"\ufeff{RUSSIAN} 👍"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_reads_may_end_anywhere(saved, encoding):
    data, text = saved.encode(encoding), saved.removeprefix("\ufeff")
    assert "".join(decoded((bytes([byte]) for byte in data), "a.txt")) == text
    for cut in range(len(data)):
        assert "".join(decoded([data[:cut], data[cut:]], "a.txt")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_text_is_given_before_the_next_read(encoding):
    reads = iter(["Hi there. ".encode(encoding), b"unread"])
    assert next(decoded(reads, "a.txt")) == "Hi there. "
    assert list(reads) == [b"unread"]


def test_a_fault_in_a_later_read_names_its_line():
    with pytest.raises(MynahError, match=r"not utf-8 text \(line 3\)"):
        list(decoded([b"One.\n", b"Two.\nCaf\xc3"], "a.txt"))


def test_a_named_encoding_needs_no_mark_and_must_be_for_text():
    assert decode("你好".encode("utf-16-le"), "a.txt", "utf-16") == "你好"
    with pytest.raises(MynahError, match="unknown encoding"):
        decode(b"abcd", "a.txt", "hex")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_mark_and_no_latin_first_letter_must_be_named(encoding):
    data = RUSSIAN.encode(encoding)
    with pytest.raises(MynahError, match=r"lacks a byte order mark.*--encoding"):
        decode(data, "a.txt")
    assert decode(data, "a.txt", encoding) == RUSSIAN


def test_a_code_page_is_named_not_guessed():
    data = "One.\nCafé".encode("cp1252")
    with pytest.raises(MynahError, match=r"a\.txt is not utf-8 text \(line 2\).*--encoding"):
        decode(data, "a.txt")
    assert decode(data, "a.txt", "cp1252") == "One.\nCafé"
    with pytest.raises(MynahError, match="unknown encoding"):
        decode(data, "a.txt", "klingon")


def test_a_binary_file_is_refused_but_a_stray_nul_is_not():
    assert decode(b"One.\0 Two and three.", "a.txt") == "One.\0 Two and three."
    with pytest.raises(MynahError, match="not a text file"):
        decode(b"RIFF\0\0\0\0WAVE!", "a.wav")


def test_nuls_may_pad_the_end_but_a_binary_pipe_is_refused_before_it_ends():
    assert "".join(decoded([b"One.", bytes(100), bytes(100)], "a.txt")) == "One." + "\0" * 200
    reads = iter([b"RIFF", bytes(100), b"WAVE", b"unread"])
    with pytest.raises(MynahError, match="not a text file"):
        list(decoded(reads, "a.wav"))
    assert list(reads) == [b"unread"]


def test_any_bytes_give_text_or_our_error():
    rng = random.Random(0)
    for _ in range(2000):
        data = rng.choice([b"", b"\xff\xfe", b"\xef\xbb\xbf"]) + rng.randbytes(rng.randint(0, 12))
        with suppress(MynahError):
            decode(data, "a").encode()


def test_a_settings_file_that_never_ends_is_refused():
    with pytest.raises(ConfigError, match="/dev/zero is larger than the limit of 16 MiB"):
        read_settings(Path("/dev/zero"))
