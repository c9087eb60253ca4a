"""The text side of a stand-in for MagpieTTS v2607: its tokenizers' config, and tiny dictionaries.

The order, the options and each vocabulary's size are those of the release, so every offset is true
and the total is 3357. The pronunciations are made up by a model, and need not be right.
"""

from collections.abc import Callable
from pathlib import Path

NEMO_VERSION = "2.8.0rc0"
SIZES = {
    "english_phoneme": 96,
    "text_ce_tokenizer": 384,
    "spanish_phoneme": 103,
    "german_phoneme": 150,
    "mandarin_phoneme": 109,
    "japanese_phoneme": 175,
    "portuguese_Brazilian_phoneme": 111,
    "hindi_phoneme": 201,
    "arabic_AE_chartokenizer": 164,
    "arabic_SA_chartokenizer": 164,
    "arabic_MSA_chartokenizer": 164,
    "french_chartokenizer": 384,
    "italian_chartokenizer": 384,
    "vietnamese_chartokenizer": 384,
    "korean_chartokenizer": 384,
}
LANGUAGE_TO_TOKENIZER_MAPPING = {
    "en": ["english_phoneme"],
    "de": ["german_phoneme"],
    "es": ["spanish_phoneme"],
    "fr": ["french_chartokenizer"],
    "it": ["italian_chartokenizer"],
    "vi": ["vietnamese_chartokenizer"],
    "zh": ["mandarin_phoneme"],
    "hi": ["hindi_phoneme"],
    "ja": ["japanese_phoneme"],
    "pt-BR": ["portuguese_Brazilian_phoneme"],
    "ko": ["korean_chartokenizer"],
    "ar-AE": ["arabic_AE_chartokenizer"],
    "ar-SA": ["arabic_SA_chartokenizer"],
    "ar-MSA": ["arabic_MSA_chartokenizer"],
}

_LATIN = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_DEVANAGARI = "".join(map(chr, [*range(0x901, 0x93A), *range(0x93C, 0x94E)]))


def _dictionary(entries: str, *, gap: str, alphabet: str, spare: int) -> str:
    """One more entry brings in every letter, and as many spare sounds as the true size needs."""
    lines = [entry.strip() for entry in entries.replace("\n", ";").split(";") if entry.strip()]
    unused = [sound for sound in map(chr, range(0x250, 0x2B0)) if sound not in entries]
    lines.append(f"{alphabet} {''.join(unused[:spare])}")
    return ";;; a stand-in\n\n" + "".join(line.replace(" ", gap, 1) + "\n" for line in lines)


_ENGLISH = """
    'EM əm; !EXCLAMATION-POINT ˌɛkskləˈmeɪʃən; A ə; A(1) ˈeɪ; A.M. ˌeɪˈɛm; AND ənd; AND(1) ˈænd
    BIRD ˈbɝd; BROWN ˈbɹaʊn; CAFE kəˈfeɪ; CAT ˈkæt; CLOSE ˈkloʊs; CLOSE(1) ˈkloʊz; DOG ˈdɔɡ
    DON'T ˈdoʊnt; EITHER ˈiðɚ; EITHER(1) ˈaɪðɚ; FORTY ˈfɔɹti; FOX ˈfɑks; HELLO həˈloʊ; IS ˈɪz
    IT ˈɪt; IT'S ˈɪts; JAMES ˈdʒeɪmz; JUMP ˈdʒəmp; KNOWN ˈnoʊn; LAZY ˈleɪzi; LEAD ˈlɛd; LIVE ˈlaɪv
    MORNING ˈmɔɹnɪŋ; OF əv; ONE ˈwən; OVER ˈoʊvɚ; QUICK ˈkwɪk; READ ˈɹɛd; READ(1) ˈɹid; SHE ˈʃi
    SPEECH ˈspitʃ; TEST ˈtɛst; THE ðə; THE(1) ði; THIS ˈðɪs; THREE ˈθɹi; TO ˈtu; TWO ˈtu; WE ˈwi
    WELL ˈwɛl; WELL-BEING ˌwɛlˈbiɪŋ; WORLD ˈwɝld; YOU ˈju
"""
_SPANISH = """
    año ˈaɲo; buenos ˈbwenos; cómo ˈkomo; como ˌkomo; cuarenta kwaˈɾenta; de de; días ˈdias; dos dos
    el el; en en; es es; está esˈta; estás esˈtas; gracias ˈɡɾaθjas; hola ˈola; la la; llueve ˈʎweβe
    mañana maˈɲana; México ˈmexiko; mundo ˈmundo; niño ˈniɲo; perro ˈpero; pingüino pinˈɡwino
    qué ˈke; y i; y ʝ
"""
_GERMAN = """
    Bahn ˈbaːn; das das; der deːɐ; die diː; Fuß ˈfuːs; geht ˈɡeːt; Grüße ˈɡɾyːsə; guten ˈɡuːtən
    hallo haˈloː; ist ɪst; Maße ˈmaːsə; Masse ˈmasə; modern moˈdɛɾn; modern ˈmoːdɐn; Morgen ˈmɔɾɡən
    morgen ˈmɔɐɡən; schön ˈʃøːn; Straße ˈʃtɾaːsə; über ˈyːbɐ; und ʊnt; USA uːɛsˈaː; Weg ˈveːk
    weg ˈvɛk; Welt ˈvɛlt; wie viː; zwei ˈtsvaɪ; Äpfel ˈɛpfəl
"""
_PORTUGUESE = """
    A a; AÇÃO a ˈs ɐ̃ w̃; AVÔ a ˈv o; BOM ˈb õ; CORAÇÃO k o ɾ a ˈs ɐ̃ w̃; DE dʒ i; DIA ˈdʒ i ɐ
    DOIS ˈd o j s; E i; É ˈɛ; ESTÁ i s ˈt a; GOSTO ˈɡ o s t u; GOSTO(1) ˈɡ ɔ s t u
    GUARDA-CHUVA ɡ w a ʁ d ɐ ˈʃ u v ɐ; MANHÃ m ɐ ˈɲ ɐ̃; MUNDO ˈm ũ d u; NÃO ˈn ɐ̃ w̃; O u; OLÁ o ˈl a
    VOCÊ v o ˈs e
"""
_HINDI = """
    आज ˈaːɟ; आप ˈaːp; और ˈɔːɾ; कैसे ˈkɛːseː; ज़रूर zəˈɾuːɾ; दुनिया ˈdʊnɪjaː; दो ˈdoː; नमस्ते nəˈmʌsteː
    पानी ˈpaːni; भारत ˈbʰaːɾət; मैं ˈmɛ̃; मौसम ˈmɔːsəm; है ˈhɛː; हैं ˈhɛ̃; हैं hɛ̃ː; हिंदी ˈhɪndi
    COMPUTER kəmˈpjuʈəɾ; HELLO həˈloː
"""
_PINYIN_INITIALS = "b p m f d t n l g k h j q x zh ch sh r z c s y w"
_PINYIN_FINALS = """
    a; e; i; o; u; v; ai; ei; ao; ou; er; an; en; in; un; ong; a ng; e ng; i ng; i a; i e; i u; i an
    i ao; i a ng; i ong; u a; u e; u i; u o; u ai; u an; u a ng; v e
"""


def _pinyin() -> str:
    """Every initial with every final, but for "shui", which stands for a syllable left out."""
    finals = [each.split() for each in _PINYIN_FINALS.strip().replace("\n", ";").split(";")]
    initials = [[], *([initial] for initial in _PINYIN_INITIALS.split())]
    sounds = {"".join(start + end): " ".join(start + end) for start in initials for end in finals}
    del sounds["shui"]
    return ";;; a stand-in\n" + "".join(f"{key.upper()}\t{said}\n" for key, said in sounds.items())


FILES = {
    "ipa_cmudict-0.7b_nv23.01.txt": _dictionary(_ENGLISH, gap="  ", alphabet=_LATIN, spare=13),
    "heteronyms-052722": "close\nlead\nlive\nread\nwind\n",
    "es_ES_nv230301.dict": _dictionary(_SPANISH, gap="\t", alphabet=f"{_LATIN}ÁÉÍÑÓÚÜ", spare=18),
    "de_nv230119.dict": _dictionary(
        _GERMAN, gap="\t", alphabet=f"{_LATIN}ÄÖÜ{_LATIN.lower()}äöüß", spare=31
    ),
    "de_nv230119.heteronym": "modern\nWeg\nübersetzen\n",
    "ipa_dict_nv23.05.txt": _pinyin(),
    "pt_br_prondict-v1.0.dict": _dictionary(
        _PORTUGUESE, gap="\t", alphabet=f"{_LATIN}ÀÁÂÃÇÉÊÍÓÔÕÚÜ", spare=24
    ),
    "hindi_phoneme_merged_phoneme_dict.dict": _dictionary(
        _HINDI, gap="\t", alphabet=_DEVANAGARI + _LATIN, spare=49
    ),
}


def write(folder: Path) -> dict:
    """Write the dictionaries, and return a `text_tokenizers` section that names them by path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    return text_tokenizers(lambda name: str(folder / name))


def text_tokenizers(refer: Callable[[str], str]) -> dict:
    """The config's section. `refer` turns a key of `FILES` into a path or a `nemo:` reference."""

    def tokenizer(kind: str, **options: object) -> dict:
        target = f"nemo.collections.common.tokenizers.text_to_speech.tts_tokenizers.{kind}"
        defaults = {"punct": True, "apostrophe": True, "pad_with_space": True}
        return {"_target_": target, **defaults, **options}

    def ipa(dictionary: str, locale: str | None = None, **options: object) -> dict:
        located = {"locale": locale} if locale else {}
        g2p = {
            "_target_": "nemo.collections.tts.g2p.models.i18n_ipa.IpaG2p",
            "phoneme_dict": refer(dictionary),
            "phoneme_probability": 0.8,
            "ignore_ambiguous_words": False,
            "use_chars": True,
            "use_stresses": True,
        }
        return tokenizer("IPATokenizer", **located, g2p=g2p | located | options)

    def byt5() -> dict:
        return {"_target_": "AutoTokenizer", "pretrained_model": "google/byt5-small"}

    english = ipa("ipa_cmudict-0.7b_nv23.01.txt", heteronyms=refer("heteronyms-052722"))
    portuguese = ipa(
        "pt_br_prondict-v1.0.dict", "pt-BR", grapheme_case="upper", grapheme_prefix="#"
    )
    mandarin = {
        "_target_": "nemo.collections.tts.g2p.models.zh_cn_pinyin.ChineseG2p",
        "phoneme_dict": refer("ipa_dict_nv23.05.txt"),
        "word_segmenter": "jieba",
        "phoneme_prefix": "",
        "phoneme_case": "lower",
        "tone_prefix": "#",
        "ascii_letter_prefix": "",
        "ascii_letter_case": "upper",
    }
    japanese = {
        "_target_": "nemo.collections.tts.g2p.models.ja_jp_ipa.JapaneseKatakanaAccentG2p",
        "ascii_letter_prefix": "",
        "ascii_letter_case": "lower",
    }
    return {
        "english_phoneme": english | {"pad_with_space": False},
        "text_ce_tokenizer": byt5(),
        "spanish_phoneme": ipa("es_ES_nv230301.dict", "es-ES"),
        "german_phoneme": ipa(
            "de_nv230119.dict",
            "de-DE",
            heteronyms=refer("de_nv230119.heteronym"),
            grapheme_case="mixed",
            grapheme_prefix="#",
        ),
        "mandarin_phoneme": tokenizer("ChinesePhonemesTokenizer", g2p=mandarin),
        "japanese_phoneme": tokenizer("JapanesePhonemeTokenizer", apostrophe=False, g2p=japanese),
        "portuguese_Brazilian_phoneme": portuguese | {"locale_specific_punct": False},
        "hindi_phoneme": ipa(
            "hindi_phoneme_merged_phoneme_dict.dict", "hi-IN", grapheme_case="upper"
        ),
        **{
            f"arabic_{region}_chartokenizer": tokenizer("ArabicCharsTokenizer", charset_version=1)
            for region in ("AE", "SA", "MSA")
        },
        **{
            f"{language}_chartokenizer": byt5()
            for language in ("french", "italian", "vietnamese", "korean")
        },
    }
