"""A voice's upload: a raw body with fields in the query, or a form, ours or OpenAI's."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from falcon.asgi import Request

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.voices.samples import LONGEST_SECONDS, MAX_UPLOAD_BYTES, SHORTEST_SECONDS

_FILE_PARTS = ("file", "audio_sample")
_TEXT_PARTS = ("name", "model", "seconds", "consent")
_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Upload:
    data: bytes = field(repr=False)
    name: str | None
    model: str | None
    seconds: float | None
    consent: str | None


async def read(req: Request) -> Upload:
    document: dict[str, Any] = {name: req.get_param(name) or None for name in _TEXT_PARTS}
    if (req.content_type or "").startswith("multipart/form-data"):
        data = await _read_form(req, document)
    else:  # whatever the type claims: curl calls a file a form
        data = await req.stream.read()
    if len(data) > MAX_UPLOAD_BYTES:
        message = f"the file is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB"
        raise RequestError(message, param="file", code="body_too_large", status=413)
    for name, value in document.items():
        if value and len(value) > _LONGEST_TEXT:
            raise RequestError(f"{name} is longer than {_LONGEST_TEXT} characters", param=name)
    with suppress(TypeError, ValueError):
        document["seconds"] = float(document["seconds"])
    seconds = Fields(document).number("seconds", SHORTEST_SECONDS, LONGEST_SECONDS)
    return Upload(data, document["name"], document["model"], seconds, document["consent"])


async def _read_form(req: Request, document: dict[str, Any]) -> bytes:
    files = []
    try:
        async for part in await req.get_media():
            if part.name in _FILE_PARTS:
                files.append(await part.stream.read())
            elif part.name in _TEXT_PARTS:
                document[part.name] = (await part.stream.read()).decode() or document[part.name]
    except UnicodeDecodeError:
        raise RequestError("the form's text is not UTF-8") from None
    if len(files) != 1:
        message = f"the form must have one part named file or audio_sample, and has {len(files)}"
        raise RequestError(message, param="file")
    data: bytes = files[0]
    return data
