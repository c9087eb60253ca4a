"""Recognise and evaluate Roman numerals up to 89."""

NUMERAL = r"(?=[IVXL])(?>(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3}))"

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50}


def value(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    pairs = zip(values, [*values[1:], 0], strict=True)
    return sum(-each if each < following else each for each, following in pairs)
