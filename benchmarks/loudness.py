"""Measure how near `loudness` comes to its target, by FFmpeg's meter, and what it costs.

    python -m benchmarks.loudness [MODEL [VOICE ...]]

With a model, it measures those voices or all of them. Without one, it times the limiter.
Each text is spoken once, and then goes through the encoder with each setting.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from mynah_cluster import load
from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.gain import Gain, VoiceLevel
from mynah_cluster.audio.meter import loudness
from mynah_cluster.audio.pcm import duration, from_pcm, to_pcm
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.qualify import bank
from mynah_cluster.synthesis.loudness import calibration
from mynah_cluster.voices.resolve import preset_speaker
from tests.support.ebur128 import lufs, true_peak
from tests.support.sounds import RATE, decode, speech_like

TARGET, TARGETS = -16, (-23, -16, -14)
SENTENCES_A_PASSAGE = 4
# Each voice gets the next of these, and a model with few voices gets more of them.
SENTENCES = [text for text in bank.TEXTS if 40 < len(text) < 100]
PHRASES = ["Yes.", "Timer set.", "Okay.", "Thank you.", "Six.", "Turned on the lights.", "Hello!"]
# Two phrases, and the sentences of a passage.
OTHER_LANGUAGES = {
    "es": "Sí.|Luces encendidas.|Su pedido llegará el jueves por la tarde.|¿Quiere que le envíe "
    "el recibo?|El tren sale del segundo andén.|La farmacia está abierta hasta medianoche.",
    "fr": "Oui.|Lumières allumées.|Votre colis arrivera jeudi après-midi.|Voulez-vous une copie "
    "du reçu ?|Le train part du deuxième quai.|La pharmacie reste ouverte jusqu'à minuit.",
    "hi": "हाँ।|बत्ती जल गई।|आपका सामान गुरुवार को पहुँचेगा।|क्या आपको रसीद चाहिए?|"
    "गाड़ी दूसरे प्लेटफ़ॉर्म से जाएगी।|दवा की दुकान आधी रात तक खुली है।",
    "it": "Sì.|Luci accese.|Il suo pacco arriverà giovedì pomeriggio.|Vuole una copia della "
    "ricevuta?|Il treno parte dal secondo binario.|La farmacia resta aperta fino a mezzanotte.",
    "ja": "はい。|電気をつけました。|荷物は木曜日の午後に届きます。|領収書は必要ですか？|"
    "電車は二番線から出発します。|薬局は夜中まで開いています。",
    "pt": "Sim.|Luzes acesas.|O seu pedido chega na quinta à tarde.|Quer uma cópia do recibo?|"
    "O trem sai da segunda plataforma.|A farmácia fica aberta até a meia-noite.",
    "zh": "好的。|灯已经打开了。|您的包裹星期四下午送到。|您需要一份收据吗？|"
    "火车从第二站台出发。|药店一直营业到半夜。",
}


def texts_for(language: str, turn: int) -> tuple[list[str], list[str]]:
    """Return two phrases, and the sentences of a passage."""
    if (other := OTHER_LANGUAGES.get(language.partition("-")[0])) is not None:
        return other.split("|")[:2], other.split("|")[2:]
    count = SENTENCES_A_PASSAGE
    phrases = [PHRASES[(2 * turn + n) % len(PHRASES)] for n in range(2)]
    return phrases, [SENTENCES[(count * turn + n) % len(SENTENCES)] for n in range(count)]


def heard(
    pcm: bytes, source_rate: int, gain: Gain, rate: int, name: str = "pcm", speed: float = 1
) -> np.ndarray:
    encoder = Encoder(name, source_rate, rate, speed, gain=gain)
    body = encoder.encode(pcm, last=True)
    return from_pcm(body) if name == "pcm" else decode(encoder.header(len(body)) + body, name, rate)


def passage_figures(pcm: bytes, own_rate: int, level: VoiceLevel) -> Iterator[tuple[str, float]]:
    yield "our meter less FFmpeg's", loudness(raw := from_pcm(pcm), own_rate) - lufs(raw, own_rate)
    for target, rate in product(TARGETS, (RATE, 8000)):
        samples = heard(pcm, own_rate, level.gain_for(target, rate), rate)
        yield f"error of a passage, {target} LUFS, {rate} Hz", lufs(samples, rate) - target
        yield "true peak in dBFS, pcm", true_peak(samples)
    for speed in (0.5, 2):
        samples = heard(pcm, own_rate, level.gain_for(TARGET, RATE), RATE, speed=speed)
        yield f"error of a passage, stretched to {speed}", lufs(samples, RATE) - TARGET
        yield "true peak in dBFS, pcm", true_peak(samples)
    for name, rate in product(("mp3", "opus", "aac"), (8000, 16_000, RATE, 48_000)):
        samples = heard(pcm, own_rate, level.gain_for(TARGETS[-1], rate), rate, name)
        yield f"error of a passage, {TARGETS[-1]} LUFS, lossy", lufs(samples, rate) - TARGETS[-1]
        yield f"peak in dBFS, {name}", 20 * np.log10(np.abs(samples).max())


def measure(name: str, *voices: str) -> None:
    card, model = registry.prepare(name, ModelOptions()).card, load(name, threads=1)
    served = [voice.name for voice in card.voices if not card.lacks_extra_for(voice.language)]
    voices, own_rate = voices or tuple(served), card.sample_rate
    figures: defaultdict[str, list[float]] = defaultdict(list)
    model.synthesize("This warms the model.")
    for number, voice in enumerate(voices):
        speaker = preset_speaker([card], voice=voice)
        language = calibration.key_of(speaker, None).language

        def say(text: str, voice: str = voice) -> bytes:
            return model.synthesize(text, voice=voice, sample_rate=own_rate).pcm

        start = time.process_time()
        fixed = say(calibration.calibration_request(speaker, language).text)
        level = calibration.measured(speaker, fixed)
        figures["CPU seconds to calibrate"].append(time.process_time() - start)
        figures["seconds of calibration audio"].append(duration(fixed, own_rate))
        figures["own loudness in LUFS"].append(level.lufs)
        gain = level.gain_for(TARGET, RATE)
        for turn in range(number, number + max(1, 10 // len(voices))):
            phrases, sentences = ([*map(say, texts)] for texts in texts_for(language, turn))
            for kind, clips in (("phrase", phrases), ("sentence", sentences)):
                errors = (lufs(heard(pcm, own_rate, gain, RATE), RATE) - TARGET for pcm in clips)
                figures[f"error of a {kind}"] += errors
            for label, value in passage_figures(b"".join(sentences), own_rate, level):
                figures[label].append(value)
        error = figures[f"error of a passage, {TARGET} LUFS, {RATE} Hz"][-1]
        print(f"{voice}: {level.lufs:.1f} LUFS; a passage is off by {error:+.1f}", flush=True)
    for label, values in figures.items():
        low, median, high = np.percentile(values, [0, 50, 100])
        within = f"; {sum(abs(v) <= 2 for v in values)} within 2 LU" * label.startswith("error")
        print(f"{label}: {low:.2f} to {high:.2f}, median {median:.2f} of {len(values)}{within}")


def time_limiter(seconds: int = 20) -> None:
    for rate in (8000, RATE, 48_000):
        pcm, size, costs = to_pcm(speech_like(seconds, rate)), rate * 2 * 80 // 1000, []
        for _ in range(5):
            encoder, start = Encoder("pcm", rate, rate, gain=Gain(4.0)), time.thread_time()
            for at in range(0, len(pcm), size):
                encoder.encode(pcm[at : at + size])
            costs.append((time.thread_time() - start) / seconds * 1000)
        encoder = Encoder("pcm", rate, rate, gain=Gain(4.0))
        held = np.cumsum([2 - len(encoder.encode(pcm[at : at + 2])) for at in range(0, size, 2)])
        delay = held.max() / 2 / rate * 1000
        print(f"{rate} Hz: {min(costs):.2f} ms of CPU a second; holds back up to {delay:.1f} ms")


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else time_limiter()
