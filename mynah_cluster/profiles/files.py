"""Find, read and write profiles."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec
import tomli_w
from msgspec import Struct

from mynah_cluster import shipped
from mynah_cluster.config import toml
from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.profiles.schema import FORMAT, Profile
from mynah_cluster.text.files import decode

_LARGEST_BYTES = 1 << 20


def shipped_paths() -> list[Path]:
    return sorted((shipped.folder("configs") / "perf").glob("*.toml"))


def find(name: str) -> Path:
    """Return the path of a file, or of the shipped profile with this name."""
    if os.path.isfile(name):  # noqa: PTH113  (Path's raises for a name that is too long)
        return Path(name)
    named = {path.stem: path for path in shipped_paths()}
    if name not in named:
        raise ConfigError(
            f"no profile or file {quoted(name, 200)}; `mynah profile list` shows ours"
        )
    return named[name]


def read(path: Path) -> Profile:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    try:
        if len(data) > _LARGEST_BYTES:
            raise ConfigError("it is over 1 MiB, so it is no profile")
        return parse(decode(data, "it", advice="save it as UTF-8"))
    except MynahError as error:
        problems = error.problems if isinstance(error, ConfigError) else [str(error)]
        raise ConfigError(*(f"{path}: {problem}" for problem in problems)) from None


def parse(text: str) -> Profile:
    document = toml.parse(text)
    if isinstance(version := document.get("format", FORMAT), int) and not 1 <= version <= FORMAT:
        raise ConfigError(f"its format is {quoted(version)}, and this version reads 1 to {FORMAT}")
    if problems := list(_problems(document, Profile, "")):
        raise ConfigError(*problems)
    profile = msgspec.convert(document, Profile)
    # Format 1's preset had the int8 cache, and a profile's slots may not fit without it.
    if profile.format == 1 and profile.shape.perf_mode == "fast":
        profile.shape.perf_options.setdefault("int8_kv", True)
    return profile


def render(profile: Profile) -> str:
    return tomli_w.dumps(_without_nulls(msgspec.to_builtins(profile)))


def write_new(profile: Profile, path: Path) -> None:
    """Write a profile, but never over a file: that may hold hours of measurements."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(render(profile))
    except OSError as error:
        raise MynahError(f"cannot write {path}: {error.strerror}") from None


def _problems(table: dict[str, Any], kind: type[Struct], prefix: str) -> Iterator[str]:
    """Yield every problem of a table, since msgspec stops at the first."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    for key in sorted(table.keys() - fields.keys()):
        yield toml.unknown_key(key, fields, prefix)
    for name, field in fields.items():
        section = (get_args(field.type) or [field.type])[0]
        if name not in table:
            yield from [f"{prefix}{name} is missing"] * field.required
        elif isinstance(table[name], dict) and hasattr(section, "__struct_fields__"):
            yield from _problems(table[name], section, f"{prefix}{name}.")
        elif isinstance(table[name], str) and "\0" in table[name]:
            yield f"{prefix}{name} cannot be {quoted(table[name])}"
        else:
            try:
                msgspec.convert(table[name], field.type)
            except msgspec.ValidationError as error:
                yield f"{prefix}{name} = {quoted(table[name])}: {error}"


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
