"""Programs that were written against the release keep working."""

import functools
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from mynah_cluster.moved import MOVED

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# Nothing in these may ever be marked as deleted.
PUBLIC = (
    *("api.audio", "api.model", "audio", "catalog", "errors", "engines.seam", "engines.registry"),
    *("profiles", "text.spoken", "text.files", "text.pronunciations", "voices", "wire"),
)


def released():
    modules = {}
    for line in Path(__file__).with_name("released_api.txt").read_text().splitlines():
        if line.startswith("mynah_cluster"):
            names = modules[line] = []
        elif not line.startswith("#"):
            names.append(line.strip())
    return modules


def renamed_arguments(module, function):
    """From old to new, by the table."""
    change = MOVED.get(module.removeprefix("mynah_cluster."))
    names = change.names.items() if change else ()
    prefix = f"{function.__qualname__}("
    old, new = next(((old, new) for old, new in names if old.startswith(prefix)), ("", ""))
    return dict(zip(old[len(prefix) : -1].split(", "), new.split(", "), strict=True))


def check(module, entry):
    path, is_callable, arguments = entry.removesuffix(")").partition("(")
    found = functools.reduce(getattr, path.split("."), import_module(module))
    if not is_callable:
        return
    renamed, signature = renamed_arguments(module, found), inspect.signature(found)
    positional, _, keywords = (
        [renamed.get(name, name) for name in part.replace(",", " ").split()]
        for part in arguments.partition("*")
    )
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    assert [each.name for each in parameters[: len(positional)]] == positional
    signature.replace(parameters=parameters).bind(*positional, **dict.fromkeys(keywords))


@pytest.mark.parametrize(("module", "entries"), released().items(), ids=released())
def test_every_released_name_takes_its_released_arguments(module, entries):
    import_module(module)
    broken = []
    for entry in entries:
        try:
            check(module, entry.removeprefix("- "))
        except (AssertionError, AttributeError, TypeError):
            broken.append(entry)
    assert broken == [entry for entry in entries if entry.startswith("-")]
    assert not (broken and module.removeprefix("mynah_cluster.").startswith(PUBLIC))


def test_an_old_import_gives_the_new_object_and_warns_at_the_callers_line():
    program = """
import mynah_cluster.engines.graphs.room as old
from mynah_cluster.engines.graphs import room as also_old
import mynah_cluster.runtime.cuda.memory as new
assert old is also_old is new and new.__spec__.name == new.__name__
from mynah_cluster.frontdoor.splice import Splice
from mynah_cluster.synthesis.resume_point import ResumePoint
assert Splice is ResumePoint
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "<string>:2: DeprecationWarning: mynah_cluster.engines.graphs has moved" in result.stderr
    assert "<string>:6: DeprecationWarning: Splice is now mynah_cluster.synthesis" in result.stderr


def test_an_old_method_still_runs():
    from mynah_cluster.cluster.supervisor import Supervisor

    with pytest.warns(DeprecationWarning, match="Supervisor.tend is now poll"):
        Supervisor([], frozen_seconds=5).tend(0.0)


def test_old_keyword_arguments_and_attributes_still_work():
    from mynah_cluster.frontdoor.dictation import Dictation

    from mynah_cluster.text.reader import Reader
    from mynah_cluster.wire.messages import Speak

    with pytest.warns(DeprecationWarning, match=r"TextStream\(blank=\) is now template="):
        text = Dictation(blank=Speak("name", "model", "", 0, 0, 1), reader=Reader("en"))
    text.push("Gate 2.")
    text.close()
    assert text.next_order().text == "Gate two."


def test_what_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError, match="nope"):
        import mynah_cluster.engines.graphs.nope  # noqa: F401
    with pytest.raises(ImportError, match="Nope"):
        from mynah_cluster.frontdoor.splice import Nope  # noqa: F401
