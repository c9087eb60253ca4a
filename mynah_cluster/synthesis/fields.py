"""A request's fields, checked by type and range. Null means absent."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mynah_cluster.errors import RequestError, quoted

_CONTAINERS: dict[type, str] = {list: "an array", dict: "an object"}


@dataclass(frozen=True)
class Fields:
    document: Mapping[str, Any]

    def one_of(self, name: str, synonym: str) -> str:
        """The spelling of a field that this request uses."""
        first, second = self.document.get(name), self.document.get(synonym)
        if first is not None and second is not None and first != second:
            raise RequestError(f"{name} and {synonym} are the same field; give one", param=synonym)
        return synonym if first is None and second is not None else name

    def string(self, name: str) -> str | None:
        value = self.document.get(name)
        if value is None:
            return None
        if not isinstance(value, str):
            raise self.wrong(name, "a string")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            message = f"{name} is not valid Unicode: character {error.start} is half a pair"
            raise RequestError(message, param=name) from None
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        value = self.string(name)
        if value is not None and (value := value.strip().lower()) not in choices:
            raise self.wrong(name, f"one of {', '.join(choices)}")
        return value

    def boolean(self, name: str) -> bool | None:
        value = self.document.get(name)
        if value is None or isinstance(value, bool):
            return value
        raise self.wrong(name, "true or false")

    def within(self, name: str) -> "Fields":
        """The fields of a nested object, which may be absent."""
        value = self.document.get(name)
        if value is not None and not isinstance(value, dict):
            raise self.wrong(name, "an object")
        return Fields(value or {})

    def number(self, name: str, low: float, high: float) -> float | None:
        value = self.document.get(name)
        if value is not None and not _is_within(value, low, high):
            raise self.wrong(name, f"a number from {low} to {high}")
        return None if value is None else float(value)

    def integer(self, name: str, low: int, high: int) -> int | None:
        value = self.document.get(name)
        if value is not None and not (_is_within(value, low, high) and value == int(value)):
            raise self.wrong(name, f"a whole number from {low} to {high}")
        return None if value is None else int(value)

    def wrong(self, name: str, expected: str) -> RequestError:
        value = self.document[name]
        shown = _CONTAINERS.get(type(value)) or quoted(value)
        return RequestError(f"{name} must be {expected}, not {shown}", param=name)


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high
