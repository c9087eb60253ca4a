"""Turns in several voices and models, on fake engines, whole and in pieces."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import structs

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.dialogue.voices import MAX_VOICES
from mynah_cluster.synthesis.request import parse
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.synthesis.stream import RouterLink, deliver
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS
from mynah_cluster.text.markup import ipa
from mynah_cluster.voices.resolve import Aliases
from mynah_cluster.wire.messages import TAKES_PHONEMES, Catalog, End, Offer, Reason, Speak
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import AllAtOnce, Distinct, card

RATE = 8000
DIALOGUE = (
    'Say one. <voice name="bob">Now 2 words.</voice> <voice name="ef_dora">Son 3. <prosody '
    'rate="200%">Muy bien ya.</prosody></voice><break time="1s"/><voice name="eva">Um 4 Uhr.'
    '</voice> <prosody rate="50%" volume="soft">The very end.</prosody>'
)


class German(Distinct):
    """A model with another sample rate, in which a word lasts 50 ms."""

    card = structs.replace(
        card("fake/german", ("de",), ["eva"], fingerprint="de", phonemes=(("de", ipa.SYMBOLS),)),
        sample_rate=2000,
    )


class Router(RouterLink):
    """A worker for each of three models. It loses one after so many steps, if that is given."""

    def __init__(self, loses_at=None):
        engines = Distinct(), AllAtOnce(), German()
        self.catalog = Catalog(tuple(each.card for each in engines), has_default=True)
        self.streams, self.requests = {}, []
        self._replicas = {each.card.name: Replica(each, 1) for each in engines}
        self._steps_to_loss = loses_at

    def send(self, message):
        if isinstance(message, Speak):
            self.requests.append(message)
            self._replicas[message.model].handle(message)
            return True
        for replica in self._replicas.values():
            replica.handle(message)
        return True

    async def run(self, work):
        task = asyncio.create_task(work)
        while not task.done():
            for replica in (each for each in self._replicas.values() if each.has_work):
                if self._steps_to_loss == 0:
                    replica.clear()
                    for name, stream in list(self.streams.items()):
                        stream.on_end(End(name, Reason.LOST))
                deliver(replica.step(), self.streams)
                self._steps_to_loss = (self._steps_to_loss or -1) - 1
            await asyncio.sleep(0)
        return task.result()


def service_of(router, **policy):
    store = SimpleNamespace(find=lambda _: None, voices=list)
    return SpeechService(router, None, store, Policy(**policy))


def request_of(text, **fields):
    document = {"input": text, "response_format": "pcm", "sample_rate": RATE} | fields
    return replace(parse(document, stream=True, max_characters=None), timed=True)


def whole(text, loses_at=None, policy=None, **fields):
    router = Router(loses_at)

    async def run():
        with ExitStack() as cleanup:
            log_fields = {"request_id": "r", "outcome": "complete"}
            service = service_of(router, **policy or {})
            audio = (await service.speak(request_of(text, **fields), log_fields, cleanup)).audio
            pcm = b"".join([piece async for piece in audio.pieces()])
            return SimpleNamespace(pcm=pcm, words=audio.take_words(), audio=audio, router=router)

    return asyncio.run(router.run(run()))


def in_pieces(pieces, **fields):
    router, heard = Router(), SimpleNamespace(pcm=b"", words=[])

    async def audio(data):
        heard.pcm += data

    async def words(more):
        heard.words += more

    async def run():
        service, request = service_of(router), request_of("x", **fields)
        sink, speaker = SimpleNamespace(audio=audio, words=words), service.speaker(request)
        context = Context(service, request, speaker, sink, {"request_id": "r"}, timed=True)
        task = asyncio.create_task(context.run())
        for piece in pieces:
            context.push(piece)
            for _ in range(20):
                await asyncio.sleep(0)
        context.close()
        await task

    asyncio.run(router.run(run()))
    return heard


def turns(text, **fields):
    requests = whole(text, **fields).router.requests
    return [(each.model, each.voice, each.language, each.text.strip()) for each in requests]


@pytest.mark.parametrize(
    ("tag", "words"),
    [
        ('<speak xml:lang="en">', "one hundred and five"),
        ('<voice name="bob">', "one hundred and five"),
        ('<lang xml:lang="en-US">', "one hundred five"),
        ('<voice name="eva">', "einhundertfünf"),
    ],
)
def test_the_locale_of_the_rules_holds_until_a_tag_sets_another_language(tag, words):
    service, request = service_of(Router()), replace(request_of("x"), text_locale="en-GB")
    reader = service.dialogue(request, service.speaker(request), "r", may_block=True).reader
    assert [each.text for each in reader.push(f"{tag}105") + reader.close()] == [words]


def test_each_turn_is_read_in_its_voices_language_and_goes_to_its_model():
    assert turns(DIALOGUE) == [
        ("fake/model", 0, None, "Say one."),
        ("fake/model", 1, None, "Now two words."),
        ("kokoro/fake", 5, "es", "Son tres."),
        ("kokoro/fake", 5, "es", "Muy bien ya."),
        ("fake/german", 0, None, "Um vier Uhr."),
        ("fake/model", 0, None, "The very end."),
    ]


@pytest.mark.parametrize("speed", [1, 2])
def test_word_times_run_on_through_every_rate_and_model(speed):
    heard = whole(DIALOGUE, speed=speed)
    starts = {word.text: word.start * speed for word in heard.words}
    assert list(starts)[:7] == ["Say", "one.", "Now", "2", "words.", "Son", "3."]
    firsts = [starts[each] for each in ("Now", "Son", "Muy", "Um", "The")]
    assert firsts == pytest.approx([0.2, 0.5, 1.5, 3.25, 3.4], abs=0.005)
    assert len(heard.pcm) / 2 / RATE * speed == pytest.approx(4.0, abs=0.005)


@pytest.mark.parametrize("fields", [{}, {"speed": 1.3, "volume": 2}, {"max_steps": 22}], ids=str)
def test_pieces_give_the_audio_and_the_words_of_the_whole(fields):
    expected, heard = whole(DIALOGUE, **fields), in_pieces(DIALOGUE, **fields)
    assert (heard.pcm, heard.words) == (expected.pcm, expected.words)


def test_a_worker_lost_at_any_step_changes_nothing():
    expected, resumes = whole(DIALOGUE), 0
    for step in range(1, 45, 2):
        heard = whole(DIALOGUE, loses_at=step)
        assert (heard.pcm, heard.words) == (expected.pcm, expected.words), step
        resumes += heard.audio.resumes
    assert resumes > 15


def test_max_steps_counts_every_turn_at_speed_1():
    heard = whole(DIALOGUE, max_steps=25)
    assert (heard.audio.seconds, heard.audio.finish_reason) == (pytest.approx(2), "capped")


def test_a_break_keeps_its_length_within_a_rate():
    heard = whole('<prosody rate="50%">One.<break time="1s"/>Two.</prosody>')
    assert len(heard.pcm) / 2 / RATE == pytest.approx(1.4, abs=0.005)


def test_a_volume_is_a_factor_on_its_own_words():
    plain = from_pcm(whole("One two. Three four.", volume=0.5).pcm)
    marked = from_pcm(whole('One two. <volume ratio="0.5"/>Three four.', volume=0.5).pcm)
    ratios = [
        a.std() / b.std() for a, b in zip(np.split(marked, 2), np.split(plain, 2), strict=True)
    ]
    assert ratios == pytest.approx([1, 0.5], abs=0.02)


def test_markup_that_changes_nothing_gives_the_audio_of_plain_text():
    text = '<speak xml:lang="en">It <voice name="ann">is</voice> <lang xml:lang="fr">so</lang>.'
    heard = whole(text)
    assert (heard.pcm, heard.audio.ignored) == (whole("It is so.").pcm, ["lang"])


def test_a_voice_may_be_an_alias_a_mix_or_a_language():
    text = '<voice name="Eve">A b.</voice><voice name="af_sky+bf_emma">C d.</voice>'
    policy = {"aliases": Aliases(voices={"eve": "eva"})}
    first, second = whole(text, policy=policy).router.requests
    assert (first.model, second.mix) == ("fake/german", ((2, 0.5), (3, 0.5)))
    assert turns('<voice xml:lang="de-AT">Um 2.</voice>') == [
        ("fake/german", 0, "de-AT", "Um zwei.")
    ]


def test_the_documents_language_picks_a_voice_but_overrides_no_named_one():
    text = '<speak xml:lang="es">Son 2. <voice name="bf_emma">It is 2. <lang xml:lang="es">Son 3.'
    assert [turn[1:] for turn in turns(text)] == [
        *((5, "es", "Son dos."), (3, "en-GB", "It is two."), (3, "es", "Son tres."))
    ]


def test_an_unknown_voice_or_too_many_are_refused():
    text = 'Hello there. <voice name="zed">Hi.</voice>'
    for speak in (whole, in_pieces):
        with pytest.raises(RequestError, match=r"<voice> tag: unknown voice 'zed'.* eva") as caught:
            speak(text)
        assert (caught.value.status, caught.value.code) == (400, "voice_not_found")
    mixes = (f'<voice name="af_sky({n})+af_heart">Hi.</voice>' for n in range(MAX_VOICES + 1))
    with pytest.raises(RequestError, match="over 64"):
        whole("".join(mixes))


def test_phonemes_go_only_to_a_worker_that_takes_them():
    (request,) = whole('<phoneme ph="ja">Yes</phoneme>', voice="eva").router.requests
    assert (request.text, request.requires) == ("⦃jˈa⦄", TAKES_PHONEMES)
    earlier_release = structs.replace(German.card, phonemes=())
    assert [Offer(x).suits(request.requires) for x in (German.card, earlier_release)] == [
        True,
        False,
    ]


def test_thinking_does_not_count_as_text_that_waits_to_be_spoken():
    thought = ["." * 499 + " "] * (MAX_CHARACTERS // 500 + 10)
    assert in_pieces(["<think>", *thought, "</think>Yes, it is."]).pcm == whole("Yes, it is.").pcm


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["a"], "must be an object"),
        ({"a": 1}, "a string for each word"),
        ({" ": "a"}, "1 to 64 characters"),
        ({"a": "..."}, "words of up to 200"),
        ({"a": "/ˈa1/"}, "'1' is not an IPA symbol"),
        (dict.fromkeys(map(str, range(501)), "a"), "501 entries"),
        (dict.fromkeys(map(str, range(200)), "a" * 200), "limit is 20,000"),
    ],
    ids=range(7),
)
def test_a_requests_bad_pronunciations_are_refused(given, message):
    with pytest.raises(RequestError, match=message) as caught:
        request_of("Hi.", pronunciations=given)
    assert caught.value.param == "pronunciations"
