"""Words for signs, money, dates and times in Pocket's languages, as it cannot read digits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vocabulary:
    """One language's words and templates for what is written around numbers."""

    signs: dict[str, str]
    currencies: dict[str, tuple[str, str]]  # ("un euro", "euros")
    months: str
    fractions: dict[str, list[str]]  # with the feminine last, where it differs
    date: str
    time: str
    ordinals: dict[str, str]  # CLDR's rule set for each suffix


def _signs(words: str) -> dict[str, str]:
    return dict(zip(",.-+×=%&°@~/", words.split("|"), strict=True))  # "~" stands for a range


def _currencies(words: str) -> dict[str, tuple[str, str]]:
    pairs = (pair.partition("/") for pair in words.split("|"))
    return {sign: (one, many) for sign, (one, _, many) in zip("€$£", pairs, strict=True)}


def _fractions(words: str) -> dict[str, list[str]]:
    forms = (each.split("/") for each in words.split("|"))
    return dict(zip(("1/2", "1/3", "2/3", "1/4", "3/4", "1/8"), forms, strict=True))


_MASCULINE, _FEMININE = "spellout-ordinal-masculine", "spellout-ordinal-feminine"
_INDICATORS = {"º": _MASCULINE, ".º": _MASCULINE, "ª": _FEMININE, ".ª": _FEMININE}

VOCABULARIES = {
    "de": Vocabulary(
        _signs("Komma|Punkt|minus|plus|mal|gleich|Prozent|und|Grad|at|bis|durch"),
        _currencies("ein Euro/Euro|ein Dollar/Dollar|ein Pfund/Pfund"),
        """Januar Februar März April Mai Juni Juli August September Oktober November
        Dezember""",
        _fractions(
            "ein halb/eine halbe|ein Drittel|zwei Drittel|ein Viertel|drei Viertel|ein Achtel"
        ),
        date="{day}. {month} {year}",
        time="{hour} Uhr {minute}",
        ordinals={},
    ),
    "es": Vocabulary(
        _signs("coma|punto|menos|más|por|igual a|por ciento|y|grados|arroba|a|entre"),
        _currencies("un euro/euros|un dólar/dólares|una libra/libras"),
        """enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre
        diciembre""",
        _fractions("medio/media|un tercio|dos tercios|un cuarto|tres cuartos|un octavo"),
        date="{day} de {month} de {year}",
        time="{hour} {minute}",
        ordinals=_INDICATORS | dict.fromkeys(["er", ".er"], f"{_MASCULINE}-adjective"),
    ),
    "fr": Vocabulary(
        _signs("virgule|point|moins|plus|fois|égale|pour cent|et|degrés|arobase|à|sur"),
        _currencies("un euro/euros|un dollar/dollars|une livre/livres"),
        """janvier février mars avril mai juin juillet août septembre octobre novembre
        décembre""",
        _fractions("un demi|un tiers|deux tiers|un quart|trois quarts|un huitième"),
        date="{day} {month} {year}",
        time="{hour} heures {minute}",
        ordinals=dict.fromkeys(["er", "e", "ème", "eme", "ᵉ"], _MASCULINE)
        | dict.fromkeys(["re", "ère"], _FEMININE),
    ),
    "it": Vocabulary(
        _signs("virgola|punto|meno|più|per|uguale a|per cento|e|gradi|chiocciola|a|su"),
        _currencies("un euro/euro|un dollaro/dollari|una sterlina/sterline"),
        """gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre
        dicembre""",
        _fractions("mezzo/mezza|un terzo|due terzi|un quarto|tre quarti|un ottavo"),
        date="{day} {month} {year}",
        time="{hour} {minute}",
        ordinals=_INDICATORS | {"°": _MASCULINE},
    ),
    "nl": Vocabulary(
        _signs("komma|punt|min|plus|keer|is|procent|en|graden|apenstaartje|tot|op"),
        _currencies("één euro/euro|één dollar/dollar|één pond/pond"),
        """januari februari maart april mei juni juli augustus september oktober november
        december""",
        _fractions("een half|een derde|twee derde|een kwart|drie kwart|een achtste"),
        date="{day} {month} {year}",
        time="{hour} uur {minute}",
        ordinals=dict.fromkeys(["e", "de", "ste"], "spellout-ordinal"),
    ),
    "pt": Vocabulary(
        _signs("vírgula|ponto|menos|mais|vezes|igual a|por cento|e|graus|arroba|a|sobre"),
        _currencies("um euro/euros|um dólar/dólares|uma libra/libras")
        | {"R$": ("um real", "reais")},
        """janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro
        dezembro""",
        _fractions("meio/meia|um terço|dois terços|um quarto|três quartos|um oitavo"),
        date="{day} de {month} de {year}",
        time="{hour} horas {minute}",
        ordinals=_INDICATORS,
    ),
}
YES_AND_NO = {
    "de": ("ja", "nein"),
    "en": ("yes", "no"),
    "es": ("sí", "no"),
    "fr": ("oui", "non"),
    "it": ("sì", "no"),
    "nl": ("ja", "nee"),
    "pt": ("sim", "não"),
}
GERMAN_MONTH = f"(?:{'|'.join(VOCABULARIES['de'].months.split())}|Jänner)"
