"""Texts that crash, stall or mislead some stage of the text pipeline unless it guards against them.

Each is valid UTF-8 of at most 40,000 characters, and must be spoken with `normalize` on or off.
Some make minutes of speech, so a test that synthesises them should set `max_steps`.
"""

HOSTILE_TEXTS = {
    # Unicode normalisation is quadratic in a run of marks.
    "marks": "a" + "\u0301\u0316" * 19_999,
    "marks between invisible characters": "a" + "\u0301\u00ad\u0316\u200b" * 5000,
    "letters that NFKC makes marks": "a" + "\uff9e\u0316" * 10_000,
    # These overrun espeak's buffers.
    "initials": "A." * 100,
    "dotted letters": "a.b.c." * 40,
    "dotted Cyrillic": "ж." * 100,
    "dotted Han": "字." * 60,
    "dots after spaces": "é ." * 100,
    "dotted letters with joiners": "a\u200c." * 100,
    "300 words in a clause": "A " * 330,
    "symbols that espeak spaces out": "a" + "-₴-▉-☎-₡-╮-▦x" * 40,
    "a word of suffixes": "kind" + "ness" * 120,
    "a word of prefixes": "un" * 200 + "do",
    "Braille": "a ⣿",
    # These change how espeak reads what follows, in this text or in the next.
    "two last dots": "Wait..",
    "espeak's commands": "a \x01Vxx \x0199S [\x02h@loU]] b",
    "raw phonemes": "[[" + "a" * 300 + "]]",
    "a replacement character": "a\ufffd" + "é" * 350,
    "NULs": "a\0b" * 50,
    # These grow many times longer when they are spelled or phonemised.
    "digits": "9" * 2000,
    "fractions": "½" * 2000,
    "Han with no marks": "字" * 2000,
    "Hangul with no spaces": "한" * 2000,
    "ligatures of whole phrases": "ﷺ" * 2000,
    # An English model has no sound for most of this.
    "sentences in another script": "Привет, мир! " * 1500 + "Hello there.",
}
