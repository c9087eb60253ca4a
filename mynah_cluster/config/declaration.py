"""How a setting is declared, and what follows from its declaration: names, parsing and checks."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, dataclass_transform, get_args, get_origin

from mynah_cluster.errors import quoted

T = TypeVar("T")

Command = Literal["serve", "router", "workers", "frontdoor"]
COMMANDS: tuple[Command, ...] = get_args(Command)
PathKind = Literal["always", "if it exists"]

_BOOLEANS = {
    **dict.fromkeys(["on", "true", "yes", "1"], True),
    **dict.fromkeys(["off", "false", "no", "0"], False),
}


@dataclass(frozen=True)
class OnRouter:
    """What a setting means to `mynah router`, where that differs from its meaning to the workers.

    The roles of a host often share one environment, so the router has a variable of its own.
    """

    help: str
    default_help: str
    needs_role_table: bool = False  # a file's top-level key is not for the router


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One setting. `setting()` describes the arguments, and `section()` supplies the rest."""

    default: Any
    help: str
    default_help: str
    low: float
    high: float
    metavar: str | None
    path: PathKind | None
    bare_value: str | None
    parser_checks_choices: bool
    on_router: OnRouter | None
    group: str
    commands: tuple[Command, ...]
    name: str = ""
    variable: str = ""
    annotation: Any = None
    section: type = object

    @property
    def flag(self) -> str:
        return flag_name(self.name)

    @property
    def is_list(self) -> bool:
        return get_origin(self._required_type) is tuple

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self._required_type) if get_origin(self._required_type) is Literal else ()

    @property
    def item_type(self) -> type:
        """bool, int, float or str: the type of the value, or of each value of a list."""
        found = get_args(self._required_type)[0] if self.is_list else self._required_type
        return str if self.choices else cast(type, found)

    @property
    def allowed(self) -> str:
        """The choices or the range in words, or nothing if the type is the only limit."""
        if self.choices:
            return f"{', '.join(self.choices[:-1])} or {self.choices[-1]}"
        if self.high == math.inf:
            return "" if self.low == -math.inf else f"at least {self.low}"
        return (
            f"at most {self.high}" if self.low == -math.inf else f"from {self.low} to {self.high}"
        )

    @property
    def default_text(self) -> str:
        return self.default_help or shown(self.default)

    @property
    def _required_type(self) -> Any:
        is_optional = get_origin(self.annotation) in (Union, UnionType)
        return get_args(self.annotation)[0] if is_optional else self.annotation

    def parse(self, text: str) -> Any:
        """Read an environment variable's text. Raises ValueError with the form that it needs."""
        kind = self.item_type
        try:
            if self.is_list:
                return tuple(kind(item.strip()) for item in text.split(","))
            if self.bare_value and (is_on := _BOOLEANS.get(text.strip().lower())) is not None:
                return self.bare_value if is_on else self.default
            return _BOOLEANS[text.strip().lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            form = {bool: "on or off", int: "a whole number", float: "a number"}[kind]
            form = "numbers like 0,1" if self.is_list else form
            raise ValueError(f"must be {form}, not {quoted(text)}") from None

    def check(self, value: Any) -> str | None:
        """Return "must be ..." if a value of the right type is not an allowed one."""
        if value is None or not self.allowed:
            return None
        if self.choices:
            return None if value in self.choices else f"must be {self.allowed}, not {quoted(value)}"
        numbers = value if self.is_list else [value]
        is_allowed = all(self.low <= number <= self.high for number in numbers)
        return None if is_allowed else f"must be {self.allowed}, not {shown(value)}"

    def for_command(self, command: Command | None) -> "Setting":
        if command != "router" or self.on_router is None:
            return self
        return dataclasses.replace(
            self,
            help=self.on_router.help,
            default_help=self.on_router.default_help,
            variable=f"MYNAH_ROUTER_{self.name.upper()}",
            path=None,
        )


_DECLARED: list[Setting] = []


def setting(
    default: T,
    help: str,
    *,
    default_help: str = "",
    low: float = -math.inf,
    high: float = math.inf,
    metavar: str | None = None,
    path: PathKind | None = None,
    bare_value: str | None = None,
    parser_checks_choices: bool = False,
    on_router: OnRouter | None = None,
    group: str = "",
    commands: tuple[Command, ...] = (),
) -> T:
    """Declare a field of a section. Its name gives the flag, the variable and the file's key.

    The field's type is bool, int, float, str, a Literal of choices, or a tuple of int or str,
    each optionally `| None`.

    default_help: describes a default that is worked out later.
    low, high: the range of a number, inclusive.
    path: when a file's value is a path, and so relative to that file's folder.
    bare_value: what the flag means without a value, and what `true` means.
    parser_checks_choices: a wrong choice in the flag exits with 2 rather than 78.
    group, commands: override the section's.
    """
    return cast(T, Setting(**locals()))


@dataclass_transform(kw_only_default=True, frozen_default=True)
def section(group: str, *commands: Command) -> Callable[[type[T]], type[T]]:
    """Make a class of settings a frozen dataclass. `group` is their heading in help and docs."""

    def declare(kind: type[T]) -> type[T]:
        for name, annotation in kind.__annotations__.items():
            given: Setting = getattr(kind, name)
            setattr(kind, name, given.default)
            _DECLARED.append(
                dataclasses.replace(
                    given,
                    name=name,
                    variable=f"MYNAH_{name.upper()}",
                    annotation=annotation,
                    section=kind,
                    group=given.group or group,
                    commands=given.commands or commands,
                )
            )
        return dataclass(frozen=True, kw_only=True)(kind)

    return declare


def settings_of(kind: type, command: Command | None = None) -> dict[str, Setting]:
    """Return the settings of a section and of its bases by name, or only a command's."""
    return {
        each.name: each.for_command(command)
        for each in _DECLARED
        if issubclass(kind, each.section) and command in (None, *each.commands)
    }


def by_group(settings: Iterable[Setting]) -> dict[str, list[Setting]]:
    groups: dict[str, list[Setting]] = {}
    for each in settings:
        groups.setdefault(each.group, []).append(each)
    return groups


def values(source: object, kind: type) -> dict[str, Any]:
    """Copy a section's settings out of an object, as keyword arguments. None is the default."""
    return {
        name: each.default if (value := getattr(source, name)) is None else value
        for name, each in settings_of(kind).items()
    }


def violations(config: object) -> Iterator[str]:
    """Yield a message for each value of a section that is not allowed."""
    for name, each in settings_of(type(config)).items():
        if why := each.check(getattr(config, name)):
            yield f"{each.flag} {why}"


def flag_name(attribute: str) -> str:
    return f"--{attribute.replace('_', '-')}"


def shown(value: object) -> str:
    """Write a value as its environment variable would hold it."""
    match value:
        case None:
            return ""
        case bool():
            return "on" if value else "off"
        case tuple() | list():
            return ",".join(map(str, value))
        case float():
            return str(value).removesuffix(".0")
    return str(value)
