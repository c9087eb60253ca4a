"""What the reader makes of SSML's elements, and of the HTML that must not be read as it stands."""

import pytest

from mynah_cluster.text.markup import ipa
from mynah_cluster.text.markup.elements import MAX_CONTENT
from mynah_cluster.text.markup.styles import PLAIN, Style, VoiceTraits
from mynah_cluster.text.reader import Reader
from tests.text.test_reader import held_by


def read(text, language="en", **options):
    """Return the passages and the ignored names, which must be the same a character at a time."""
    results = []
    for pushes in ([text], text):
        reader = Reader(language, **options)
        passages = [each for piece in pushes for each in reader.push(piece)] + reader.close()
        results.append((passages, [each.written for each in passages], reader.ignored))
    assert results[0] == results[1]
    return results[0][0], results[0][2]


def said(text, language="en", **options):
    return " ".join(each.text for each in read(text, language, **options)[0] if each.text)


def say_as(kind, content, order=""):
    return f'<say-as interpret-as="{kind}" format="{order}">{content}</say-as>'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<think>They asked, so check.</think>The ferry left.", "The ferry left."),
        ("<thinking>\nBe brief.\n\nVery.\n</thinking>\n\nYes, it is.", "Yes, it is."),
        ("<THINK>a `tick <b>and <!-- more</THINK > Go <b>on</b>.", "Go on."),
        ("Well, <think> let me see. Hmm.</think> it is open.", "Well, it is open."),
        ("One more.<think>Use <think> tags.</think>Then two.", "One more. Then two."),
        ("Yes, it is. <think>It was cut off here", "Yes, it is."),
        ("<think></think>Go. <think/>Stay.</think>", "Go. Stay."),
        ("<think>[pause:9s]<voice name='x'></think>Go.", "Go."),
        ("The <think> tag hides it. So it does.", "The think tag hides it. So it does."),
        ("<think> blocks are hidden.", "think blocks are hidden."),
        ("Wrap it in <think> and go on.", "Wrap it in think and go on."),
        ("It is called <think>. Go on.", "It is called think. Go on."),
        ("One moment <think> the user wants more. So I", "One moment"),
        ("Type `<think>` first.", "Type think first."),
        ("A <thinker>wise</thinker> one.", "A wise one."),
    ],
)
def test_thinking_is_not_spoken_and_a_mention_of_it_is(text, words):
    assert said(text) == words


@pytest.mark.parametrize(
    "text", ["<think>No no.</think>y", "<thinking>\nNo.</thinking>y", "<voice name='a b'>y</voice>"]
)
def test_a_flush_after_every_character_breaks_no_tag(text):
    reader = Reader("en")
    passages = [each for piece in text for each in reader.push(piece) + reader.flush()]
    assert [each.text for each in passages + reader.close()] == ["y"]


@pytest.mark.parametrize(("lead", "start"), [("Let me look.", "So "), ("Let me look", " so ")])
def test_thinking_of_any_length_is_neither_spoken_nor_kept_even_across_flushes(lead, start):
    reader = Reader("en")
    assert [each.text for each in reader.push(f"{lead} <think>{start}") + reader.flush()] == [lead]
    size = held_by(reader)
    for _ in range(3000):
        assert reader.push("the user wants the ferry. ") + reader.flush() == []
    assert held_by(reader) < size + 500
    assert reader.push("</thi") + reader.flush() + reader.push("nk>At noon.") == []
    assert [each.text for each in reader.close()] == ["At noon."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('Sold.<a epub:type="noteref" href="#n3">3</a> Its bells went.', "Sold. Its bells went."),
        (
            'It sank<a role="doc-noteref" href="#a"><sup>[a]</sup></a>, they say.',
            "It sank, they say.",
        ),
        ('Add 10<sup><a href="#fn2">2</a></sup> more.', "Add ten more."),
        ('Add 10<a href="#fn2"><sup>2</sup></a> more.', "Add ten more."),
        ('Go.<aside epub:type="footnote"><p>See. <aside>x</aside> y</p></aside>Stay.', "Go. Stay."),
        (
            'Go.<aside class="small footnote">No.</aside><aside role="doc-endnote">No.</aside>',
            "Go.",
        ),
        ("Go.<aside>A tip.</aside>", "Go. A tip."),
        ('See <a href="#n3">note 3</a>.', "See note three."),
    ],
)
def test_notes_and_their_references_are_not_spoken(text, words):
    assert said(text) == words


@pytest.mark.parametrize(
    ("language", "marked", "plain"),
    [
        ("en", "On the 3<sup>rd</sup> floor.", "On the third floor."),
        ("en", "In the 19<SUP class='o'>th</SUP> century.", "In the nineteenth century."),
        (
            "fr",
            "Le 1<sup>er</sup> juin, au XIX<sup>e</sup> siècle.",
            "Le 1er juin, au XIXe siècle.",
        ),
        ("fr", "M<sup>me</sup> Roy, n<sup>o</sup> 4.", "Mme Roy, nº 4."),
        ("es", "La 2.<sup>a</sup> planta.", "La 2.ª planta."),
        ("de", "Es hat 18 m<sup>2</sup>.", "Es hat 18 m²."),
        (
            "en",
            "It is 5km<sup>2</sup>, 10<sup>6</sup> or 2<sup>-3</sup>.",
            "It is 5km², 10⁶ or 2⁻³.",
        ),
        ("en", "So mc<sup>2</sup> is x<sup>n</sup>.", "So mc² is x^n."),
        ("en", "Take (a + b)<sup>2</sup> or 2<sup>n+1</sup>.", "Take (a + b)² or 2^(n+1)."),
        ("en", "It opened in 1887<sup>4</sup> and shut.", "It opened in 1887 and shut."),
        ("en", "It sank.<sup>12</sup> So did I<sup>2</sup>.", "It sank. So did I."),
        (
            "en",
            "The farm<sup>2</sup> (in Kent)<sup>3</sup> is it<sup>1,4</sup>.",
            "The farm (in Kent) is it.",
        ),
        ("en", "Oak<sup>a</sup> and Acme<sup>TM</sup> glue<sup>[3]</sup>.", "Oak and Acme glue."),
        (
            "en",
            "It fell on May 5<sup>2</sup>, see page 12<sup>3</sup>.",
            "It fell on May 5, see page 12.",
        ),
        ("en", "Add <sup>3</sup>&frasl;<sub>4</sub> cup.", "Add 3/4 cup."),
        ("en", "It has <sup>14</sup>C in it.", "It has 14C in it."),
        ("en", "It is <sup>very small</sup> print.", "It is very small print."),
    ],
)
def test_a_superscript_is_an_ending_a_power_or_a_silent_note_mark(language, marked, plain):
    assert said(marked, language) == said(plain, language)


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", f"It is {say_as('digits', '2093')}.", "It is two zero nine three."),
        ("en", say_as("digits", "10.25"), "one zero point two five"),
        ("de", f"Nummer {say_as('digits', '110')}.", "Nummer eins eins null."),
        ("en", f"Spell {say_as('characters', 'cab')}.", "Spell C, A, B."),
        ("en", f"The {say_as('spell-out', 'U.S. A')} won.", "The U, dot S, dot, A, won."),
        ("en", "Use <spell>AB-12</spell> now.", "Use A, B, one two now."),
        ("en", say_as("verbatim", "a_b&amp;c"), "A, underscore B, and C"),
        ("en", f"In {say_as('cardinal', '1984')}.", "In one thousand nine hundred eighty-four."),
        ("en", f"Use code {say_as('number', '482')}.", "Use code four hundred eighty-two."),
        ("en", f"In May {say_as('cardinal', '6')} left.", "In May six left."),
        ("en", f"Go {say_as('cardinal', '12')} km.", "Go twelve kilometers."),
        ("fr", say_as("cardinal", "2000000000"), "deux milliards"),
        (
            "en",
            f"The {say_as('ordinal', '22')} and {say_as('ordinal', '11th')}.",
            "The twenty-second and eleventh.",
        ),
        ("fr", f"Le {say_as('ordinal', '1')} jour.", "Le premier jour."),
        ("es", say_as("ordinal", "3"), "tercero"),
        ("de", f"Am {say_as('ordinal', '3')} Tag.", "Am dritten Tag."),
        ("en", say_as("date", "3/4/2031", "dmy"), "April third, twenty thirty-one"),
        ("en", say_as("date", "3/4/31", "mdy"), "March fourth, twenty thirty-one"),
        ("en", say_as("date", "20310304", "yyyymmdd"), "March fourth, twenty thirty-one"),
        ("en", say_as("date", "29-2", "dm"), "February twenty-ninth"),
        ("en", say_as("date", "2031-03", "ym"), "March twenty thirty-one"),
        ("de", f"Am {say_as('date', '9. 3.', 'dm')} war es.", "Am neunten März war es."),
        ("en", say_as("telephone", "+1 (55) 20-19"), "plus one, five five, two zero, one nine"),
        ("en", f"On {say_as('fraction', '3/4')}.", "On three quarters."),
        ("en", say_as("time", "2:30pm", "hms12"), "two thirty PM"),
        ("en", say_as("currency", "$1.50"), "one dollar and fifty cents"),
        ("en", say_as("digits", "12<break time='0s'/>34"), "one two three four"),
    ],
)
def test_say_as(language, text, words):
    assert (said(text, language), read(text, language)[1]) == (words, [])


def test_a_span_keeps_its_written_form_and_ends_no_sentence():
    text = f'Ask Dr. <phoneme ph="ŋwɪn">Nguyen</phoneme> for {say_as("digits", "1. 2")} now. Go on.'
    assert [(each.text, each.written) for each in read(text)[0]] == [
        ("Ask Doctor ⦃ŋwˈɪn⦄ for one, two now.", "Ask Dr. Nguyen for 1. 2 now."),
        ("Go on.", "Go on."),
    ]


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ('alphabet="ipa" ph="təˈmɑː.təʊ"', "⦃təˈmɑːtəʊ⦄"),
        ('ph="/\'red ʧi:z/"', "⦃ˈɹɛd⦄ ⦃tʃiːz⦄"),
        ('ph="t&#x259;&#712;ma"', "⦃təˈma⦄"),
        ('alphabet="cmu-arpabet" ph="T AH0 M EY1 T OW2"', "⦃təmˈeɪtˌoʊ⦄"),
    ],
)
def test_phoneme(attributes, words):
    assert said(f"A <phoneme {attributes}>tomato</phoneme>, yes.") == f"A {words}, yes."


def test_a_transcribed_word_takes_a_possessive_and_cannot_be_forged():
    assert said("<phoneme ph='ɹoʊz'>Rose</phoneme>'s hat") == "⦃ɹˈoʊzɪz⦄ hat"
    for normalize in (True, False):
        assert not ipa.TRANSCRIBED.search(said("A ⦃kat⦄ &#x2983;kat b", normalize=normalize))


@pytest.mark.parametrize(
    ("opening", "name"),
    [
        ('<prosody pitch="high" rate="medium">', "prosody.pitch"),
        ('<prosody rate="presto" pitch="+0%">', "prosody.rate"),
        ('<prosody volume="nan">', "prosody.volume"),
        ('<emphasis level="strong">', "emphasis"),
        ('<amazon:effect name="whispered">', "amazon:effect"),
        ('<emotion value="sad"/>', "emotion"),
        ('<audio src="a.wav">', "audio"),
        ('<voice gender="female">', "voice.gender"),
        ('<lang xml:lang="not a tag">', "lang"),
        ('<say-as interpret-as="interjection">', "say-as"),
        ('<say-as interpret-as="ordinal">', "say-as"),
        ('<phoneme alphabet="x-sampa" ph="rEd">', "phoneme"),
        ('<phoneme ph="r3d">', "phoneme"),
        (f'<phoneme ph="{"a" * 65}">', "phoneme"),
    ],
)
def test_what_has_no_effect_is_named_and_cuts_no_sentence(opening, name):
    closing = f"</{opening[1:].split()[0]}>"
    passages, ignored = read(f"It is {opening}red{closing}, you see?")
    assert [(each.text, each.style) for each in passages] == [("It is red, you see?", PLAIN)]
    assert ignored == [name]


@pytest.mark.parametrize("phonemes", ["", "abc"])
def test_a_voice_without_the_phonemes_says_the_written_word(phonemes):
    voice = {"traits_of": lambda _: VoiceTraits("en", phonemes=phonemes)}
    passages, ignored = read('Gate <phoneme ph="tuː">2</phoneme>.', **voice)
    assert ([each.text for each in passages], ignored) == (["Gate two."], ["phoneme"])


def test_a_span_with_no_end_tag_does_not_take_the_rest_of_the_text():
    text = "The ferry left. " * (MAX_CONTENT // 10)
    assert said(f'<say-as interpret-as="characters">{text}') == text.strip()
    assert said(f'<a epub:type="noteref">{text}') == text.strip()


@pytest.mark.parametrize(
    ("attributes", "rate", "volume"),
    [
        ('rate="slow" volume="soft"', 0.8, 0.5),
        ('rate="150%" volume="-6dB"', 1.5, 0.501),
        ('rate="-20%" volume="+50%"', 0.8, 1.5),
        ('rate="1.2" volume="40"', 1.2, 0.4),
        ('rate="1%" volume="+999dB"', 0.25, 4),
        ('volume="silent"', 1, 0),
    ],
)
def test_prosody(attributes, rate, volume):
    (passage,), _ = read(f"<prosody {attributes}>Go on.</prosody>")
    assert (passage.style.rate, passage.style.volume) == pytest.approx((rate, volume), abs=0.001)


def test_styles_nest_and_a_mark_after_an_end_tag_stays_with_its_words():
    text = (
        '<speak>Is it <prosody rate="50%">5 <lang xml:lang="de"><prosody rate="+50%">oder 6'
        '</prosody></lang> now</prosody>? <speed ratio="2"/>Yes. <volume ratio="0.5"/>Go.</speak>'
    )
    assert [(each.text, each.style) for each in read(text)[0]] == [
        ("Is it", PLAIN),
        ("five", Style(rate=0.5)),
        ("oder sechs", Style(language="de", rate=0.75)),
        ("now?", Style(rate=0.5)),
        ("Yes.", Style(rate=2)),
        ("Go.", Style(rate=2, volume=0.5)),
    ]
    assert said('Take <prosody rate="slow">.5 mg</prosody>') == said("Take .5 mg")


def test_a_sentence_is_released_at_its_end_tag_and_the_reader_can_wait_for_a_voice():
    known = {None: VoiceTraits("en")}
    reader = Reader("en", traits_of=lambda style: known.get(style.voice))
    assert [x.text for x in reader.push('It is 1 now. <voice name="eva">Es sind 2.</voice>')] == [
        "It is one now."
    ]
    assert reader.is_waiting
    assert reader.resume() == []
    known["eva"] = VoiceTraits("de")
    assert [x.text for x in reader.resume() + reader.push("Dann ")] == ["Es sind zwei."]
    assert not reader.is_waiting
    assert [x.text for x in reader.push('<voice name="eva">Das ist gut.</voice>')] == [
        *("Dann", "Das ist gut.")
    ]


@pytest.mark.parametrize("unit", ['<prosody rate="+1%">a ', "<spell>a</spell>", "<lang x='1'>"])
def test_markup_that_never_ends_is_not_kept(unit):
    reader, sizes = Reader("en"), []
    for _ in range(8):
        reader.push(unit * 500)
        sizes.append(held_by(reader))
    assert max(sizes[4:]) < 1.5 * max(sizes[:4])
