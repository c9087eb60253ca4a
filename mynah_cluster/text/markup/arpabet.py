"""Convert the ARPAbet of the CMU Pronouncing Dictionary to IPA."""

from mynah_cluster.errors import quoted

_TABLE = """AA ɑː AE æ AH ʌ AO ɔː AW aʊ AY aɪ EH ɛ ER ɝ EY eɪ IH ɪ IY iː OW oʊ OY ɔɪ UH ʊ UW uː
B b CH tʃ D d DH ð F f G ɡ HH h JH dʒ K k L l M m N n NG ŋ P p R ɹ S s SH ʃ T t TH θ V v W w Y j
Z z ZH ʒ AH0 ə ER0 ɚ IY0 i""".split()  # noqa: SIM905
_PHONES = dict(zip(_TABLE[::2], _TABLE[1::2], strict=True))
_STRESS = {"1": "ˈ", "2": "ˌ"}


def to_ipa(phones: str) -> str:
    """Convert one word, such as "T AH0 M EY1 T OW2". Raises ValueError for an unknown phone."""
    sounds = []
    for phone in phones.upper().split():
        if not (sound := _PHONES.get(phone) or _PHONES.get(phone.rstrip("012"))):
            raise ValueError(f"{quoted(phone)} is not an ARPAbet phone")
        sounds.append(_STRESS.get(phone[-1], "") + sound)
    return "".join(sounds)
