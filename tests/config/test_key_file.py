"""Key files, with and without options, and the access rules that the settings give."""

import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mynah_cluster.cli import policy
from mynah_cluster.config import key_file
from mynah_cluster.config.policy import Grant
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError

KITCHEN = Grant(name="kitchen", streams=2, characters_per_minute=5000, clone=False)
SEEDED = settings(derandomize=True, database=None, deadline=None)
KEYS = st.text(string.ascii_letters + string.digits + string.punctuation, min_size=1)


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    found = []
    monkeypatch.setattr(key_file.log, "warning", lambda text, *values: found.append(text % values))
    return found


def problem_of(text):
    with pytest.raises(ConfigError) as caught:
        key_file.parse(text, "keys")
    return str(caught.value)


@SEEDED
@given(st.lists(KEYS | st.sampled_from(["name=ann", "streams=2", "a:b", "YQ==", '"q"', "[ann]"])))
def test_a_file_of_keys_alone_gives_each_key_every_right(keys):
    keys = [key for key in keys if not key.startswith("#")]
    text = "".join(f" {key}  # name=bob streams=1\r\n" for key in keys)
    assert list(key_file.parse(text, "keys").items()) == [(k, Grant()) for k in dict.fromkeys(keys)]


@SEEDED
@given(st.lists(st.sampled_from([*"= \t\"'#\n,1é", "hush", "name=", "streams=", "clone="])))
def test_any_text_is_read_or_refused_without_being_quoted(pieces):
    try:
        assert all(map(key_file.is_key, key_file.parse("".join(pieces), "keys")))
    except ConfigError as error:
        assert "hush" not in str(error)


@pytest.mark.parametrize(
    "options",
    [
        "name=kitchen streams=2 characters_per_minute=5000 clone=no",
        "clone=false\tcharacters-per-minute=5000\tstreams=02\tname=kitchen  # by the sink",
        'Name = "kitchen"  Streams = 2  CHARACTERS_PER_MINUTE =5000 clone= OFF',
        "name=“kitchen”\xa0streams='2'\xa0characters_per_minute=5000\xa0clone=No",
    ],
)
def test_options_as_people_type_them(options):
    assert key_file.parse(f"a=b#c== {options}", "keys") == {"a=b#c==": KITCHEN}


def test_a_name_alone_limits_nothing_and_may_have_several_keys():
    found = key_file.parse('old name="Zoë\'s room"\nnew name="Zoë\'s room" clone=no', "keys")
    assert found == {"old": Grant(name="Zoë's room"), "new": Grant(name="Zoë's room", clone=False)}


def test_a_name_may_be_in_any_script_and_has_one_form():
    found = key_file.parse("a name=Zoe\u0308\nb name=रसोई", "keys")
    assert [grant.name for grant in found.values()] == ["Zo\xeb", "रसोई"]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("ann hush", "line 1: a key must be ASCII with no spaces"),
        ("Bearer hush==", "line 1: a key must be ASCII with no spaces"),
        ("húsh name=ann", "a key must be ASCII"),
        ("ann hush=1", "only name=, streams="),
        ("name=ann hush", "the key must come first"),
        ("name=ann streams=2", "the key must come first"),
        ("k name=ann stream=hush", "did you mean streams?"),
        ("k name=ann hush", "quote a name"),
        ("k name= streams=2", "line 1"),
        ("k name=hush/", "name must be"),
        ("k name=ann name=hush", "name is given twice"),
        ("k name=ann streams=0", "streams must be from 1"),
        ("k name=ann streams=hush", "streams must be from 1"),
        ("k name=ann characters_per_minute=5,000", "in digits alone"),
        ("k name=ann characters_per_minute=" + "9" * 5000, "must be from 1"),
        ("k clone=hush", "clone must be yes or no"),
        ("hush streams=2", "add name=NAME"),
        ("hush\n\nhush clone=no", "line 3: line 1 has the same key"),
        ("a name=ann streams=1\nhush name=ann", "line 2: line 1 has the same name"),
        ("a name=hush\nhush", "line 1: the name is also a key"),
        ("# mynah keys, format 3\nhush", "upgrade"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(text, why):
    message = problem_of(text)
    assert why in message
    assert "hush" not in message


def test_a_file_of_something_else_gives_a_short_message():
    assert problem_of("some words\n" * 10_000).count("\n") == 20


@pytest.mark.parametrize("line", ["streams=2", "hush,name=ann", "hush, name=ann"])
def test_a_key_that_looks_like_a_slip_is_kept_with_a_warning(line, warnings):
    assert list(key_file.parse(f"first\n{line}", "keys")) == ["first", line.split()[0]]
    (warning,) = warnings
    assert warning.startswith("keys, line 2: ")
    assert "hush" not in warning


def test_the_variables_key_comes_first_and_takes_the_files_options(tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("# mynah keys, format 2\nother\nhush name=ann\n", "utf-16")
    monkeypatch.setenv("MYNAH_API_KEY", "hush")
    read = policy.read(Config(api_key_file=str(tmp_path / "keys")))
    assert read.access.keys == ("hush", "other")
    assert read.access.grants["hush"] == Grant(name="ann")
    assert "hush" not in repr(read) + repr(read.access)


def test_a_key_that_is_given_in_place_of_the_file_is_not_shown():
    with pytest.raises(ConfigError, match="takes a file's name") as caught:
        policy.read(Config(api_key_file="hush"))
    assert "hush" not in str(caught.value)
