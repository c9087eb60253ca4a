"""Guess an English word's part of speech from its neighbours, to choose its pronunciation.

The tags are those of the lexicon: "VERB", "NOUN", "ADJ", "VBD" for a past tense, "DT" for a
demonstrative and "RP" for a verb's particle. With no tag, a word has its commonest pronunciation.
"""

from collections.abc import Sequence


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ARTICLES = _words("a an the my your his its our their every each another no whose")
_DETERMINERS = _ARTICLES | _words("her this that these those some any all both")
_OBJECTS = _words("me him her us them it you yourself myself everything something anything")
_SUBJECTS = _words("i you we they he she it who")
_MODALS = _words(
    "to will would shall should can could may might must do does did cannot can't won't don't "
    "doesn't didn't wouldn't shouldn't couldn't mustn't let's please i'll you'll we'll they'll "
    "he'll she'll it'll i'd you'd we'd they'd"
)
_HAVE = _words("have has had having haven't hasn't hadn't i've you've we've they've")
_BE = _words(
    "am is are was were be been being isn't aren't wasn't weren't i'm you're we're they're it's "
    "he's she's that's seem seems seemed feel feels felt get gets got getting"
)
_DEGREES = _words("very so too quite rather more most less fairly pretty how as")
_PREPOSITIONS = _words("of in on at for with by from into about without under over during per")
_ADVERBS = _words(
    "not never always also just still often already ever now then only really usually simply "
    "even sometimes first finally actually currently"
)
_PAST = _words("yesterday ago last earlier was were had said")
_CONJUNCTIONS = _words("and or but then so")
_PLACES = _words("in at on near with here there alone together by for without abroad")
# The noun is far commoner than the adjective, which has another sound.
_RARELY_ADJECTIVES = _words("minute arithmetic arsenic learned lunged pasty inside cleanly")
_RARELY_NOUNS = _words("closer invalid covert consist consists")
# The lexicon's default for these is not the noun, though that is more common.
_OFTEN_NOUNS = _words(
    "abuse content estimate excuse import increase overflow overhead refund upgrade upload use"
)
_BEFORE_A_CLAUSE = _DETERMINERS | _SUBJECTS | _words("there if when")
_AFTER_A_PARTICLE = _PREPOSITIONS | _words("to through again and now")
_SUBORDINATORS = _words("if when after before because while since like")
_LOOK_BACK = 4


def tags(words: Sequence[str], place: int) -> tuple[str, ...]:
    """Return the tags that fit `words[place]`, best first. Words are lower case; a mark is ""."""
    word = words[place]
    after = words[place + 1] if place + 1 < len(words) else ""
    earlier = [each for each in words[max(place - _LOOK_BACK, 0) : place] if each not in _ADVERBS]
    second, before = ["", "", *earlier][-2:]
    if word in ("read", "reread"):
        return ("VBD",) if _is_past(words, place, second, before) else ()
    if word == "used":
        # "I used to" and "I am used to", but "it is used to cut".
        is_passive = before in ("is", "are", "be", "been", "it's") and second not in _SUBJECTS
        is_passive = is_passive or (before in ("is", "was") and second in ("it", "this", "which"))
        return ("VBD",) if after == "to" and not is_passive else ()
    if word == "wound":
        is_verb = after in ("up", "down", "around", "through") or before in _HAVE | _SUBJECTS
        return ("VBD",) if is_verb and before not in _ARTICLES else ()
    if word == "that":
        return ("DT",) if _is_demonstrative(second, before, after) else ()
    if word == "in":
        return ("RP",) if after in _AFTER_A_PARTICLE else ()
    if word == "bass":
        return () if before in ("sea", "striped", "caught") else ("ADJ",)
    if word in _RARELY_NOUNS:
        return ()
    found = _part_of_speech(word, second, before, after)
    return ("NOUN",) if word in _RARELY_ADJECTIVES and "ADJ" in found else found


def _part_of_speech(word: str, second: str, before: str, after: str) -> tuple[str, ...]:
    takes_object = after in _DETERMINERS or after in _OBJECTS
    if before in _ARTICLES or before in _PREPOSITIONS or before in ("this", "these", "some", "any"):
        if before == "this" and (takes_object or word.endswith("s")):
            return ("VERB",)
        is_head = not after or after in _PREPOSITIONS or after in _BE
        return ("ADJ",) if word == "close" and not is_head else _nominal(is_head)
    if before in _MODALS or before in _SUBJECTS:
        is_question = before in _SUBJECTS and second in _BE  # "are we close?"
        is_broadcast = (before, word) == ("it", "live") and second not in _MODALS
        return ("ADJ",) if is_question or is_broadcast else ("VERB",)
    if before in _BE or before in _DEGREES:
        return ("ADJ",)
    if word in ("live", "lives") and after in _PLACES and before not in ("go", "goes", "went"):
        return ("VERB",)
    if takes_object and after != "that":
        return ("VERB",)
    if word == "close":
        is_verb = after in ("at", "on", "for", "down", "early") or second in _DETERMINERS
        return ("VERB",) if is_verb and after != "to" else ()
    if after == "of" or after in _BE or before.endswith("'s"):
        return ("NOUN",)
    if word in ("use", "uses") and (not before or after not in ("", *_PREPOSITIONS)):
        return ("VERB",)
    if before in _CONJUNCTIONS:
        return ()
    follows_adjective = second in _ARTICLES and not word.endswith("s")
    return ("NOUN",) if follows_adjective or word.removesuffix("s") in _OFTEN_NOUNS else ()


def _nominal(is_head: bool) -> tuple[str, ...]:
    return ("NOUN",) if is_head else ("NOUN", "ADJ")


def _is_past(words: Sequence[str], place: int, second: str, before: str) -> bool:
    if before in _MODALS or (second in _MODALS and before in _SUBJECTS | _OBJECTS):
        return False
    if before in _HAVE or before in _BE or before in ("he", "she", "it", "well"):
        return True
    if before in _SUBJECTS:
        nearby = words[max(place - 8, 0) : place + 9]
        return second in _HAVE or not _PAST.isdisjoint(nearby)
    return False


def _is_demonstrative(second: str, before: str, after: str) -> bool:
    """Return True for "at that time" and "I like that", and False for "I know that it is"."""
    if before in _SUBORDINATORS:
        return True
    follows_verb = second in _MODALS or second in _HAVE or second in _SUBJECTS or before in _HAVE
    starts_phrase = (
        not before or before in _PREPOSITIONS or before in _BE or before in ("and", "but")
    )
    if follows_verb or starts_phrase or not after:
        return after not in _BEFORE_A_CLAUSE
    return after in _PREPOSITIONS or after in ("to", "one", "way", "day", "time", "again", "now")
