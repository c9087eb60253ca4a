"""Validate a request's fields against a typed struct, with errors that name the field.

Validation reads the struct's JSON Schema, which the OpenAPI document publishes too. Unknown fields
are ignored, and null means absent. msgspec's own validation is not used, because clients send 7.0
for an integer and "WAV" for a choice, and its errors do not say which values are allowed.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec

from mynah_cluster.errors import RequestError, quoted

Schema = dict[str, Any]
Body = TypeVar("Body", bound=msgspec.Struct)

_CONTAINERS: dict[type, str] = {list: "an array", dict: "an object"}


class TooLongError(RequestError):
    """A string is of the right type, and over its limit."""


def choices(values: Collection[str]) -> msgspec.Meta:
    """Declare a string field's allowed values. Unlike a Literal, this keeps their order."""
    return msgspec.Meta(extra_json_schema={"enum": list(values)})


@cache
def schema_of(body: type) -> Schema:
    """The JSON Schema of a struct, with nested structs inlined and null left out of every type."""
    (root,), structs = msgspec.json.schema_components([body], ref_template="{name}")

    def flat(schema: Schema) -> Schema:
        schema = {key: value for key, value in schema.items() if value not in (None, [])}
        if name := schema.pop("$ref", None):
            fields = {key: flat(field) for key, field in structs[name]["properties"].items()}
            return flat(structs[name] | {"title": None}) | {"properties": fields} | schema
        options = [flat(each) for each in schema.pop("anyOf", ()) if each != {"type": "null"}]
        return ({"anyOf": options} if options[1:] else dict(*options)) | schema

    return flat(root)


@dataclass(frozen=True)
class Fields:
    """A parsed JSON object, with a check for each type of field."""

    document: Mapping[str, Any]

    def decode(self, body: type[Body]) -> Body:
        """Build a struct from the fields that it declares. Raises RequestError."""
        return msgspec.convert(self._checked_object(schema_of(body)), body)

    def one_of(self, name: str, synonym: str) -> str:
        """Return whichever of a field's two names this request uses."""
        first, second = self.document.get(name), self.document.get(synonym)
        if first is not None and second is not None and first != second:
            raise RequestError(f"{name} and {synonym} are the same field; give one", param=synonym)
        return synonym if first is None and second is not None else name

    def string(self, name: str, longest: int | None = None) -> str | None:
        value = self.document.get(name)
        if value is None:
            return None
        if not isinstance(value, str):
            raise self.wrong(name, "a string")
        if longest and len(value) > longest:
            raise too_long(name, value, longest)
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
        """Return the fields of a nested object, which may be absent."""
        value = self.document.get(name)
        if value is not None and not isinstance(value, dict):
            raise self.wrong(name, "an object")
        return Fields(value or {})

    def strings(self, name: str, most: int) -> dict[str, str]:
        """Return an object whose keys are the client's own, and whose values are strings."""
        given = self.within(name).document
        if len(given) > most:
            message = f"{name} has {len(given):,} entries, and the limit is {most:,}"
            raise TooLongError(message, param=name)
        if not all(isinstance(each, str) for pair in given.items() for each in pair):
            raise RequestError(f"{name} must have a string for each word", param=name)
        return dict(given)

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
        """Build the error for a field that is not what was `expected`."""
        value = self.document.get(name)
        shown = _CONTAINERS.get(type(value)) or quoted(value)
        return RequestError(f"{name} must be {expected}, not {shown}", param=name)

    def _checked_object(self, schema: Schema) -> dict[str, object]:
        return {
            name: self._checked(name, field)
            for name, field in schema["properties"].items()
            if self.document.get(name) is not None or name in schema.get("required", ())
        }

    def _checked(self, name: str, schema: Schema) -> object:
        match schema, self.document.get(name):
            case _, None:
                raise RequestError(f"{name} is missing", param=name)
            case {"anyOf": options}, _:
                for option in options:
                    try:
                        return self._checked(name, option)
                    except TooLongError:
                        raise
                    except RequestError:
                        continue
            case {"enum": values}, _:
                return self.choice(name, values)
            case {"type": "string"}, _:
                return self.string(name, schema.get("maxLength"))
            case {"type": "boolean"}, _:
                return self.boolean(name)
            case {"type": "object", "maxProperties": most}, _:
                return self.strings(name, most)
            case {"type": "object"}, _:
                return self.within(name)._checked_object(schema)
            case {"type": "number", "minimum": low, "maximum": high}, _:
                return self.number(name, low, high)
            case {"type": "integer", "minimum": low, "maximum": high}, _:
                return self.integer(name, low, high)
            case {"type": "integer"}, int(value) if not isinstance(value, bool):
                return value
        # A union's title says in words what it accepts.
        raise self.wrong(name, schema.get("title", "of another type"))


def too_long(name: str, value: str, limit: int, code: str = "invalid_value") -> RequestError:
    message = f"{name} has {len(value):,} characters, and the limit is {limit:,}"
    return TooLongError(message, param=name, code=code)


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high
