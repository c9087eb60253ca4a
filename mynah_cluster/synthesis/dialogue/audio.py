"""Join the turns of a whole text into one stream of encoded audio."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mynah_cluster.audio.gain import Gain
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.dialogue.turns import Dialogue
from mynah_cluster.synthesis.encoded_stream import EncodedStream
from mynah_cluster.synthesis.loudness.calibration import VoiceKey
from mynah_cluster.synthesis.stream import RouterLink, StateSource, Stream
from mynah_cluster.text.reader import Passage
from mynah_cluster.wire.messages import Cancel, Progress, Word


class PreparedVoice(NamedTuple):
    """What a voice needs before it takes a slot, since finding either may take one."""

    gain: Gain
    state: StateSource | None


class Part(NamedTuple):
    """A turn's passages, and their written words if the client wants their times."""

    passages: Sequence[Passage]
    captions: Captions | None


class DialogueStream(EncodedStream):
    """The audio of a text's turns, one after the other. Most texts have one."""

    def __init__(
        self,
        router: RouterLink,
        dialogue: Dialogue,
        parts: Sequence[Part],
        voices: Mapping[VoiceKey, PreparedVoice],
        asked_at: float,
    ) -> None:
        self._router, self._dialogue, self._parts, self._voices = router, dialogue, parts, voices
        self._earlier_words: list[Word] = []
        self._earlier_resumes = 0
        self._underrun_at = 0.0  # when the client will have played all that it has been sent
        stream, turn = self._open(0, None), dialogue.turn
        gain = voices[turn.voice_key].gain.times(turn.volume)
        encoder = turn.request.encoder(turn.speaker.card, gain)
        speeds = turn.stretch, asked_at, turn.own_speed
        super().__init__(stream, encoder, turn.sample_rate, *speeds, captions=parts[0].captions)
        self.ignored = dialogue.ignored

    @property
    def resumes(self) -> int:
        return self._earlier_resumes + self._stream.resumes

    def take_words(self) -> list[Word]:
        words, self._earlier_words = self._earlier_words, []
        return words + super().take_words()

    async def chunks(self) -> AsyncIterator[tuple[bytes, float]]:
        for index in range(len(self._parts)):
            if index:
                if not (progress := self._progress):  # `max_steps` has been reached
                    return
                self._start_turn(index, progress)
            async for data, seconds in super().chunks():
                self._underrun_at = max(self._underrun_at, time.monotonic()) + seconds
                yield data, seconds

    def close(self) -> None:
        """Cancel the present turn, or the slot that is reserved for the next."""
        self._stream.close()
        self.encoder.close()
        if progress := self._progress:
            self._router.send(Cancel(progress.place))

    @property
    def _progress(self) -> Progress | None:
        return self._stream.end.progress if self._stream.end else None

    def _open(self, index: int, after: Progress | None) -> Stream:
        request = replace(
            self._dialogue.request_for(self._parts[index].passages, after),
            is_open=index + 1 < len(self._parts),
            held=max(0.0, self._underrun_at - time.monotonic()),
        )
        state = self._voices[self._dialogue.turn.voice_key].state
        return Stream(request, self._router, state)

    def _start_turn(self, index: int, after: Progress) -> None:
        self._earlier_words += super().take_words()
        self._earlier_resumes = self.resumes
        self._stream = self._open(index, after)
        turn = self._dialogue.turn
        turn.set_up(self.encoder, self._voices[turn.voice_key].gain)
        self._source_rate = turn.sample_rate
        self._speed, self._own_speed = turn.stretch, turn.own_speed
        self._captions, self._time_offset = self._parts[index].captions, self._dialogue.time_offset
