"""What the dialects of Cartesia, ElevenLabs and OpenAI have in common."""

from collections.abc import Callable

from mynah_cluster.catalog import folded
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis import schema
from mynah_cluster.synthesis.request import SpeechRequest, from_fields


def served_model(name: str | None, is_vendors: Callable[[str], bool], policy: Policy) -> str | None:
    """Ignore a vendor's own model name unless it is an alias, so that the voice picks a model."""
    key = folded(name or "")
    return None if is_vendors(key) and key not in policy.aliases.models else name


def speech_request(
    options: schema.Options,
    policy: Policy,
    *,
    model: str | None,
    audio_format: str,
    speed: float,
    sample_rate: int | None = None,
) -> SpeechRequest:
    """Build a streamed request with no text. Each vendor has its own form of the keywords."""
    fields = schema.SpeechFields(
        **{name: getattr(options, name) for name in schema.Options.__struct_fields__},
        model=model,
        response_format=audio_format,
        speed=speed,
        sample_rate=sample_rate,
    )
    return from_fields(fields, stream=True, segment_pause=policy.segment_pause)


def retry_field(error: RequestError) -> dict[str, int]:
    """Return what an error message has in place of the header Retry-After, if the wait is known."""
    return {"retry_after": error.retry_after} if error.retry_after else {}
