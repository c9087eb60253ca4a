"""Read an uploaded voice: a raw body with fields in the query, or a multipart form."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from falcon.asgi import Request
from msgspec import Meta, Struct
from msgspec.structs import asdict

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.schema import LanguageTag
from mynah_cluster.voices.samples import LONGEST_SECONDS, MAX_UPLOAD_BYTES, SHORTEST_SECONDS

_FILE_PARTS = ("file", "audio_sample", "clip")
# ElevenLabs' parts. Its `files` may repeat, and the first is used. The others have no effect.
FILES_PART = "files"
_UNUSED_PARTS = ("description", "labels", "remove_background_noise")

_Text = Annotated[str, Meta(max_length=1000)]
_Seconds = Annotated[float, Meta(ge=SHORTEST_SECONDS, le=LONGEST_SECONDS)]


class UploadFields(Struct):
    """The fields of an upload, which may be in its query or in its form."""

    name: Annotated[_Text, Meta(description="Up to 64 characters")] | None = None
    model: _Text | None = None
    language: Annotated[LanguageTag, Meta(description="Only on /voices/clone")] | None = None
    seconds: Annotated[_Seconds, Meta(description="How much of the recording to use")] | None = None
    consent: Annotated[_Text, Meta(description="Stored and not checked")] | None = None
    transcript: Annotated[_Text, Meta(description="The recording's words, for Breeze")] | None = (
        None
    )


@dataclass(frozen=True)
class Upload:
    """An uploaded file, and its validated fields."""

    data: bytes = field(repr=False)
    name: str | None
    model: str | None
    seconds: float | None
    consent: str | None
    transcript: str | None = None
    language: str | None = None
    ignored: tuple[str, ...] = ()  # the names of the form's parts that have no effect


async def read(req: Request) -> Upload:
    names = UploadFields.__struct_fields__
    document: dict[str, Any] = {name: req.get_param(name) or None for name in names}
    ignored: list[str] = []
    if (req.content_type or "").startswith("multipart/form-data"):
        data = await _read_form(req, document, ignored)
    else:  # any other type, since curl labels a raw file as a URL-encoded form
        data = await req.stream.read()
    if len(data) > MAX_UPLOAD_BYTES:
        message = f"the file is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB"
        raise RequestError(message, param="file", code="body_too_large", status=413)
    with suppress(TypeError, ValueError):
        document["seconds"] = float(document["seconds"])
    fields = asdict(Fields(document).decode(UploadFields))
    return Upload(data, **fields, ignored=tuple(dict.fromkeys(ignored)))


async def _read_form(req: Request, document: dict[str, Any], ignored: list[str]) -> bytes:
    files: list[bytes] = []
    try:
        async for part in await req.get_media():
            if part.name in _FILE_PARTS or (part.name == FILES_PART and not files):
                files.append(await part.stream.read())
            elif part.name in (FILES_PART, *_UNUSED_PARTS):
                if await part.stream.read(5) not in (b"", b"null"):  # its SDK's unset labels
                    ignored.append(part.name)
            elif part.name in document:
                document[part.name] = (await part.stream.read()).decode() or document[part.name]
    except UnicodeDecodeError:
        raise RequestError("the form's text is not UTF-8") from None
    if len(files) != 1:
        names = "file, audio_sample or clip, or any number named files"
        message = f"the form must have one part named {names}, and has {len(files)}"
        raise RequestError(message, param="file")
    return files[0]
