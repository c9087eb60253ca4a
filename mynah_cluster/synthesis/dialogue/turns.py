"""Read a text for its voices, and build the worker request of each turn. There is no I/O here."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.gain import Gain
from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.synthesis.dialogue.voices import FindSpeaker, Voices
from mynah_cluster.synthesis.loudness.calibration import VoiceKey
from mynah_cluster.synthesis.request import SpeechRequest, with_voice
from mynah_cluster.synthesis.schema import FASTEST, SLOWEST
from mynah_cluster.synthesis.text_stream import with_passages
from mynah_cluster.text.markup import ipa
from mynah_cluster.text.markup.styles import PLAIN, Style
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import TAKES_PHONEMES, Progress, Speak


@dataclass(frozen=True)
class Turn:
    """How a run of passages is spoken."""

    request: SpeechRequest  # the client's, with this turn's language and speed
    speaker: Speaker
    voice_key: VoiceKey
    volume: float  # a factor on the voice's gain

    @property
    def sample_rate(self) -> int:
        return self.speaker.card.sample_rate

    @property
    def own_speed(self) -> float:
        return self.request.own_speed(self.speaker.card)

    @property
    def stretch(self) -> float:
        return self.request.stretch(self.speaker.card)

    def set_up(self, encoder: Encoder, gain: Gain) -> None:
        """Make the response's encoder take this turn's audio. `gain` is that of its voice."""
        encoder.change_source(self.sample_rate, self.stretch, gain.times(self.volume))

    def heard(self, pcm_bytes: int) -> float:
        """Return how long so much of its model's audio lasts, once it has been stretched."""
        return pcm_bytes / SAMPLE_BYTES / self.sample_rate / self.stretch


class Dialogue:
    """One text's reader, its voices, and the state that passes from one turn to the next."""

    def __init__(
        self,
        request: SpeechRequest,
        speaker: Speaker,
        pronunciations: Pronunciations | None,
        find: FindSpeaker,
        name: str | None = None,
        may_block: bool = True,
    ) -> None:
        """`name` is that of its worker requests.

        Without `may_block`, the reader waits at a new voice until `look_up` has been called.
        """
        self._request, self._name = request, name or secrets.token_hex(8)
        self._voices = Voices(request, speaker, find, may_block)
        self._fingerprints: dict[str, str | None] = {}  # by model
        self._references: dict[VoiceKey, bytes] = {}
        self.turn = self.turn_of(PLAIN)  # of the latest worker request
        self.time_offset = 0.0  # from that request's word times, once stretched, to the listener's
        self.reader = Reader(
            request.text_locale or self.turn.voice_key.language,
            request.with_own(pronunciations),
            normalize=request.normalize,
            traits_of=self._voices.traits,
            inline_ipa=request.inline_ipa,
        )

    @property
    def ignored(self) -> list[str]:
        """The names of the markup so far that has had no effect."""
        names = [*self.reader.ignored, *["lang"] * self._voices.ignores_language]
        return list(dict.fromkeys(names))

    def look_up(self) -> None:
        """Find the voice that the reader waits for. This may read the disk, so use a thread."""
        self._voices.look_up(self._voices.wanted)

    def turn_of(self, style: Style) -> Turn:
        """Return the turn for a passage's style."""
        voice = self._voices.look_up(style)
        speed = min(max(self._request.speed * style.rate, SLOWEST), FASTEST)
        request = replace(self._request, language=voice.language, speed=speed)
        return Turn(request, voice.speaker, voice.key, style.volume)

    def request_for(self, passages: Sequence[Passage], after: Progress | None) -> Speak:
        """Build the next worker request, from passages of one style, and make it the `turn`."""
        last = self.turn
        turn = self.turn = self.turn_of(passages[0].style if passages else PLAIN)
        speaker, card = turn.speaker, turn.speaker.card
        # A worker shortens pauses by the speed, and the rate of a `<prosody>` is only for words.
        rate = turn.request.speed / self._request.speed
        passages = [
            replace(each, pause=each.pause * rate) if each.pause else each for each in passages
        ]
        speak = with_voice(turn.request.template(card, speaker.preset), speaker)
        speak = with_passages(speak, passages)
        after = after and self._handed_over(after, last, turn)
        requires = (after and after.fingerprint) or speak.requires
        if requires != card.fingerprint and ipa.TRANSCRIBED.search(speak.text):
            requires = TAKES_PHONEMES  # a worker of an earlier release would read them as text
        return structs.replace(speak, stream=self._name, after=after, requires=requires)

    def _handed_over(self, progress: Progress, last: Turn, turn: Turn) -> Progress:
        """Restate how far the text has got, for another turn's model, voice and speed."""
        self._fingerprints[last.voice_key.model] = progress.fingerprint
        self._references[last.voice_key] = progress.reference
        # The same length at speed 1, in which a worker counts `max_steps`.
        scale = (turn.sample_rate / turn.own_speed) / (last.sample_rate / last.own_speed)
        pcm_bytes = round(progress.pcm_bytes // SAMPLE_BYTES * scale) * SAMPLE_BYTES
        self.time_offset += last.heard(progress.pcm_bytes) - turn.heard(pcm_bytes)
        return structs.replace(
            progress,
            pcm_bytes=pcm_bytes,
            fingerprint=self._fingerprints.get(turn.voice_key.model),
            reference=self._references.get(turn.voice_key, b""),
        )
