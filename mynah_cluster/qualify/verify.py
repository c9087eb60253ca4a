"""Check that a model makes speech: it stops, has a normal pace, pauses, and is intelligible."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import numpy as np
import soxr
from msgspec.structs import replace

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import Floats, PreparedModel
from mynah_cluster.errors import MynahError, first_line
from mynah_cluster.synthesis import request
from mynah_cluster.wire.messages import Reason
from mynah_cluster.worker.offline import reports_offline

SENTENCES = {
    "en": (
        "The next train to the airport leaves from the second platform.",
        "There will be light rain at first, and then a bright afternoon.",
        "Would you like me to send a copy of the receipt to your phone?",
        "Turn left after the bridge, and the library is on your right.",
        "If the light keeps blinking, switch it off and wait a minute.",
        "We tried to deliver this morning, but nobody answered the door.",
        "Please take a seat.",
        "Thank you for calling. Is there anything else that I can do?",
    ),
    "de": (
        "Der nächste Zug zum Flughafen fährt heute etwas später ab.",
        "Am Morgen regnet es, aber am Nachmittag scheint die Sonne.",
        "Vielen Dank für Ihren Anruf. Kann ich noch etwas für Sie tun?",
    ),
    "es": (
        "El próximo tren al aeropuerto sale un poco más tarde.",
        "Por la mañana va a llover, pero por la tarde saldrá el sol.",
        "Gracias por su llamada. ¿Puedo ayudarle en algo más?",
    ),
    "fr": (
        "Le prochain train pour la ville partira un peu plus tard.",
        "Il va pleuvoir ce matin, mais le soleil reviendra ce soir.",
        "Merci pour votre appel. Avez-vous une autre question ?",
    ),
    "hi": (
        "हवाई अड्डे की अगली गाड़ी आज थोड़ी देर से जाएगी।",
        "सुबह बारिश होगी, लेकिन दोपहर में धूप निकलेगी।",
        "फ़ोन करने के लिए धन्यवाद। क्या मैं आपकी और मदद कर सकती हूँ?",
    ),
    "it": (
        "Il prossimo treno per la città parte un poco più tardi.",
        "Questa mattina piove, ma nel pomeriggio torna il sole.",
        "Grazie per la chiamata. Posso fare altro per lei?",
    ),
    "ja": (
        "空港行きの次の電車は、少し遅れて出発します。",
        "朝は雨が降りますが、午後には晴れるでしょう。",
        "お電話ありがとうございます。ほかにご用はありますか。",
    ),
    "nl": (
        "De volgende trein naar de stad vertrekt vandaag iets later.",
        "In de ochtend regent het, maar later schijnt de zon.",
        "Bedankt voor uw bericht. Kan ik nog iets voor u doen?",
    ),
    "pt": (
        "O próximo voo para a cidade sai um pouco mais tarde.",
        "Vai chover de manhã, mas o sol volta durante a tarde.",
        "Obrigado pela sua chamada. Posso ajudar em mais alguma coisa?",
    ),
    "zh": (
        "下一班去机场的火车今天会晚一点出发。",
        "早上会下雨，但是下午太阳就出来了。",
        "谢谢您的来电。还有什么可以帮您的吗？",
    ),
}
CHARACTERS_A_SECOND = (7.0, 30.0)  # speech is near 15
_SYLLABIC_PACES = {"ja": (3.0, 13.0), "zh": (2.0, 10.0)}  # a character is a syllable or more
HIGHEST_FLOOR_DB = -25.0
HIGHEST_WORD_ERROR_RATE = {"en": 0.15}  # whisper-base itself errs too often in other languages
_WHISPER, _WHISPER_RATE = "openai/whisper-base", 16_000

Transcriber = Callable[[Floats, str], str]  # from 16 kHz samples and a language to text


@dataclass(frozen=True)
class Findings:
    """What `examine` measured of one model at one precision."""

    precision: str
    language: str
    sentences: int
    stopped: int
    paces: tuple[float, float]  # the slowest and fastest sentence, in characters a second
    floor_db: float
    word_error_rate: float | None

    @property
    def pace_limits(self) -> tuple[float, float]:
        return _SYLLABIC_PACES.get(self.language, CHARACTERS_A_SECOND)

    @property
    def problems(self) -> list[str]:
        slowest, fastest = self.pace_limits
        max_error_rate = HIGHEST_WORD_ERROR_RATE.get(self.language, np.inf)
        checks = {
            "it ran to its length cap without stopping": self.stopped == self.sentences,
            "its pace is not that of speech": slowest <= self.paces[0] <= self.paces[1] <= fastest,
            "it has no quiet pauses": self.floor_db <= HIGHEST_FLOOR_DB,
            "too many words were misheard": (self.word_error_rate or 0) <= max_error_rate,
        }
        return [problem for problem, holds in checks.items() if not holds]


def examine(
    model: PreparedModel,
    voice: int,
    threads: int,
    transcriber: Transcriber | None,
    mix: tuple[tuple[int, float], ...] = (),
) -> Findings:
    """Speak the test sentences of the voice's language, and measure the audio."""
    card = model.card
    engine = registry.load(model, slots=1, threads=threads)
    language = card.locale(card.language_for(voice)).partition("-")[0]
    texts = SENTENCES.get(language, SENTENCES["en"])
    clips, stopped = [], 0
    for seed, text in enumerate(texts):
        parsed = request.parse({"input": text, "seed": seed}, stream=False)
        reports = list(reports_offline(engine, replace(parsed.speak(card, voice), mix=mix)))
        clips.append(from_pcm(b"".join(c.pcm for report in reports for c in report.chunks)))
        stopped += reports[-1].ends[0].reason is Reason.DONE
    paces = [len(t) * card.sample_rate / max(1, len(c)) for t, c in zip(texts, clips, strict=True)]

    error_rate = None
    if transcriber and language in SENTENCES:
        resampled = (soxr.resample(clip, card.sample_rate, _WHISPER_RATE) for clip in clips)
        error_rate = word_error_rate(texts, [transcriber(clip, language) for clip in resampled])
    floor = floor_db(np.concatenate(clips), card.sample_rate)
    extremes = min(paces), max(paces)
    return Findings(card.precision, language, len(texts), stopped, extremes, floor, error_rate)


def floor_db(samples: Floats, sample_rate: int) -> float:
    """Return the noise floor: the 5th percentile of 20 ms frame levels relative to the 95th."""
    size = sample_rate // 50
    levels = samples[: len(samples) // size * size].reshape(-1, size).std(axis=1)
    quiet, loud = np.maximum(np.percentile(levels, [5, 95]), 1e-5)
    return float(20 * np.log10(quiet / loud))


def word_error_rate(references: Sequence[str], transcripts: Sequence[str]) -> float:
    """Return the word errors of all the transcripts, divided by the words of all the references."""
    return jiwer.wer(list(map(_spaced_words, references)), list(map(_spaced_words, transcripts)))


def whisper() -> Transcriber | None:
    """Load whisper-base, or return None if the `listen` extra is not installed."""
    try:
        import transformers

        transformers.logging.set_verbosity_error()
        processor = transformers.WhisperProcessor.from_pretrained(_WHISPER)
        model = transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER)
    except ImportError:
        return None
    except OSError as error:
        raise MynahError(f"cannot load {_WHISPER}: {first_line(error)}") from None

    def transcribe(samples: Floats, language: str) -> str:
        inputs: Any = processor(samples, sampling_rate=_WHISPER_RATE, return_tensors="pt")
        tokens = model.generate(inputs.input_features, language=language, max_new_tokens=100)
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])

    return transcribe


def _spaced_words(text: str) -> str:
    """Return lower-case words without punctuation. A Chinese or Japanese character is a word."""
    return " ".join(re.findall(r"[\u3041-\u9fff]|[\w'\u0900-\u0963]+", text.lower()))
