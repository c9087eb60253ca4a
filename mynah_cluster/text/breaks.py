"""Find the places where a sentence may be cut, and rank how natural a pause is at each."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.numerals import Locale

# A cut leaves this many words on each side, except that fewer may come before punctuation.
FEWEST_WORDS = 3
FEWEST_WORDS_AFTER_PUNCTUATION = 2


class Strength(Enum):
    """The kinds of break, best first."""

    SENTENCE = auto()  # after a sentence mark inside a passage, as in a quotation
    CLAUSE = auto()  # at a semicolon, colon, dash or bracket
    COMMA = auto()
    CONJUNCTION = auto()  # before one, or before a relative pronoun
    PREPOSITION = auto()  # before one
    WORD = auto()
    BOUND = auto()  # after an article, or another word that belongs with the next


class _Words(NamedTuple):
    """A language's function words."""

    conjunctions: frozenset[str]
    prepositions: frozenset[str]
    proclitics: frozenset[str]  # other words that attach to the next, so that no cut follows


def _words(*lists: str) -> _Words:
    return _Words(*(frozenset(each.split()) for each in lists))


_NUMBERS = "hundred thousand million billion"
# "Of" and its like are not among the prepositions, since they continue a phrase.
_WORDS = {
    "en": _words(
        "and but or because although though while whereas unless until if when whenever where "
        "which who whom whose that so since whether once",
        "after before during without within between through throughout against from with for in "
        "at on by into about across near under towards toward beside than",
        "a an the my your his our their its of to as not no is are was were be been am has have "
        f"had will would can could should may might must even only just such than {_NUMBERS}",
    ),
    "es": _words(
        "y e pero o u porque aunque mientras si cuando donde que quien cuyo cuya pues sino",
        "para por con sin desde hasta durante entre sobre hacia según en antes después",
        "el la los las un una unos unas lo de del a al mi tu su no es son ya así treinta "
        "cuarenta cincuenta sesenta setenta ochenta noventa",
    ),
    "fr": _words(
        "et mais ou car parce puisque lorsque quand si où qui que dont donc tandis alors",
        "pour par avec sans depuis pendant entre sur sous vers dans chez avant après",
        "le la les un une des de du à au aux ce mon ton son votre notre ne est sont bien afin dès "
        "vingt trente quarante cinquante soixante",
    ),
    "it": _words(
        "e ed ma o oppure perché poiché mentre se quando dove che quindi però sebbene",
        "per con senza durante tra fra verso dopo prima in nel nella nei nelle sul sulla",
        "il lo la i gli le un uno una di del della a al alla da non è sono anche",
    ),
    "pt": _words(
        "e mas ou porque embora enquanto se quando onde que quem cujo cuja pois porém",
        "para por com sem desde até durante entre sobre em no na nos nas antes depois",
        "o a os as um uma de do da dos das ao à seu sua não é são já assim vinte trinta quarenta "
        "cinquenta sessenta setenta oitenta noventa cento mil",
    ),
    "de": _words(
        "und aber oder denn sondern weil dass obwohl während wenn falls als ob damit sobald bevor "
        "nachdem wo welche welcher welches deren dessen",
        "für mit ohne seit bis durch gegen zwischen über unter nach vor bei beim aus in im ins an "
        "am auf um wegen trotz",
        "der die das den dem des ein eine einen einem einer eines kein keine mein meine meinen "
        "meinem seine seinen seinem ihre ihren ihrem unsere unseren unserem diese diesen diesem "
        "dieser von vom zu zum zur nicht sehr so",
    ),
    "nl": _words(
        "en maar of want omdat hoewel terwijl als wanneer zodat zodra voordat nadat totdat toen "
        "dat die waar waarin waarop waarmee dus",
        "voor met zonder sinds tot tijdens tussen over onder naar na bij uit in op aan door tegen "
        "om",
        "de het een geen mijn jouw uw zijn haar onze ons hun deze dit van te niet zeer heel zo",
    ),
    "vi": _words(
        "và nhưng hoặc vì nếu khi mà nên rằng tuy để",
        "với trong trên dưới từ tại về bằng giữa sau trước",
        "một các những mỗi của là không đã đang sẽ rất bởi",
    ),
    "ar": _words(
        "لكن ولكن أو ثم لأن إذا عندما بينما حيث الذي التي الذين حتى لكي",
        "في إلى على عن مع بعد قبل خلال بين منذ دون",
        "من أن إن لا لم لن قد هذا هذه كل",
    ),
    # Hindi and Korean have postpositions, which end a phrase.
    "ko": _words("그리고 그러나 하지만 그런데 그래서 또는 및 만약", "", "이 그 저 한 안 못"),
    "hi": _words("और लेकिन या क्योंकि कि जो जब अगर यदि तो परंतु मगर इसलिए ताकि जबकि", "", "एक"),
}
_NO_WORDS = _words("", "", "")

_CLOSERS = "\"'”’»)\\]」』）】》"
# A word with the marks that follow it. In Chinese and Japanese, each character counts as a word.
_UNSPACED = "\u3041-\u30ff\u3400-\u9fff"
_WIDE_MARKS = "。！？，、；："
_WORD = re.compile(
    rf"(?:[^ —{_WIDE_MARKS}{_UNSPACED}]++|[{_UNSPACED}])?"
    rf"(?:[^\w ]*[—{_WIDE_MARKS}][{_CLOSERS}]*+|(?<=[{_UNSPACED}])[.,;:!?{_CLOSERS}]++)?"
)
_ENDINGS = (
    (Strength.SENTENCE, re.compile(rf"(?:[!?…。！？।؟]|(?<!\b\w)\.)[{_CLOSERS}]*$")),
    (Strength.CLAUSE, re.compile(rf"(?:[;:—–；：؛)）]|^-)[{_CLOSERS}]*$")),
    (Strength.COMMA, re.compile(rf"[,，、،][{_CLOSERS}]*$")),
)
_ABBREVIATION = re.compile(r"[A-Z][a-z]{1,3}\.")  # "Dr." and "Mrs.", in text not normalised
# Japanese particles end a phrase, where a word in another script follows.
_PARTICLE = re.compile("[はがをにでともてば][\u30a1-\u30fa\u3400-\u9fff]")
_BOUND_KANA = re.compile("[\u3041-\u309fァィゥェォッャュョー]")


def word_ends(text: str) -> list[int]:
    """Return the offset after each word and its marks. A mark that stands alone is no word."""
    return [match.end() for match in _WORD.finditer(text) if is_speakable(match[0])]


def likely_language(text: str) -> str:
    """Return the language of which `text` has the most different function words."""
    words = set(text.lower().split())
    return max(_WORDS, key=lambda language: sum(len(words & each) for each in _WORDS[language]))


def breaks(text: str, language: str) -> Iterator[tuple[int, Strength]]:
    """Yield each offset at which `text` may be cut, in order, with its kind."""
    lists = _WORDS.get(Locale.parse(language).language, _NO_WORDS)
    words = [match for match in _WORD.finditer(text) if match[0]]
    total = sum(is_speakable(word[0]) for word in words)
    before = 0
    for word, following in pairwise(words):
        before += is_speakable(word[0])
        after = total - before
        strength = _after_punctuation(word[0], following[0])
        if strength is not None:
            if before and after >= FEWEST_WORDS_AFTER_PUNCTUATION:
                yield word.end(), strength
        elif min(before, after) >= FEWEST_WORDS and following[0][0].isalnum():
            if word.end() < following.start():
                yield word.end(), _between(word[0].lower(), following[0].lower(), lists)
            elif not _BOUND_KANA.match(following[0]):
                is_phrase = _PARTICLE.match(text, word.end() - 1)
                if not is_phrase or min(before, after) >= 2 * FEWEST_WORDS:
                    yield word.end(), Strength.PREPOSITION if is_phrase else Strength.WORD


def _after_punctuation(word: str, following: str) -> Strength | None:
    if following[0] in "(（":
        return Strength.CLAUSE
    if _ABBREVIATION.fullmatch(word) or not (is_speakable(following) or following in '«“"「'):
        return None
    return next((strength for strength, mark in _ENDINGS if mark.search(word[-8:])), None)


def _between(word: str, following: str, lists: _Words) -> Strength:
    if any(word in each for each in lists):
        return Strength.BOUND
    if following in lists.conjunctions:
        return Strength.CONJUNCTION
    return Strength.PREPOSITION if following in lists.prepositions else Strength.WORD
