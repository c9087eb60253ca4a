"""Read a URL's query, whose values are all text, as the fields of a typed struct."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from mynah_cluster.synthesis.fields import schema_of

_TYPES = {"integer": int, "boolean": bool}


def typed(parameters: Mapping[str, str], query: type[msgspec.Struct]) -> dict[str, Any]:
    """Give the parameters that `query` declares the types that they would have in JSON.

    A value that is not of its type stays text, so that `Fields.decode` refuses it by name.
    """
    fields: dict[str, Any] = dict(parameters)
    for name, schema in schema_of(query)["properties"].items():
        if name in fields and (kind := _TYPES.get(schema.get("type"))):
            with suppress(msgspec.ValidationError):
                fields[name] = msgspec.convert(fields[name], kind, strict=False)
    return fields
