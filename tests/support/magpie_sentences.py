"""Sentences in Magpie's languages, written by a model, and seeded variations of them."""

import random
import unicodedata
from pathlib import Path

RECORDED_IDS = Path(__file__).with_name("magpie_text_ids.json")

_ARABIC = [
    "مرحبا بالعالم، كيف حالك اليوم؟",
    "ذَهَبَ الطِّفْلُ إِلَى المَدْرَسَةِ صَبَاحًا؛ ثم عاد.",
    "قال: «هٰذا شيء رائع» وضحك مع Sara!",
    "الـــقطار يغادر آخر الليل (بإذن الله) ٣ مرات ﻻ أكثر.",
]
SENTENCES = {
    "en": [
        "Hello world, the quick brown fox jumps over the lazy dog's cats!",
        "We read it live; don’t close James's “well-being” test - it's well-known.",
        "A naïve café owner's Zyzzyvas (either one or two) wind up... 'em A.M. birds?",
        "Say |h ə ˈ l o ʊ| to the cat's half-read co-op-, this's a STRAßE of 42 foxs.",
    ],
    "es": [
        "¡Hola, mundo! ¿Cómo estás? Buenos días y gracias.",
        "El niño y el pingüino dijeron «mañana llueve en México».",
        "Es un año teórico-práctico; el perro—como dos de cuarenta—corrió.",
    ],
    "de": [
        "Guten Morgen, wie geht’s? Die Straße über der Bahn ist schön.",
        "„Hallo Welt“, sagte er – MORGEN ist der Weg weg, modern und MASSE.",
        "Die Maße der Masse: zwei Äpfel, Fuß-Grüße aus den USA, usa und 3 U-Bahn-Höfe übersetzen.",
    ],
    "pt-BR": [
        "Olá, mundo! Bom dia, você está com o guarda-chuva?",
        "O coração do avô não é de ação… “gosto” de manhã — e só.",
        "Disse-lhe à noite: há dois pães, 7 ovos e um copo d’água.",
    ],
    "hi": [
        "नमस्ते दुनिया। आप कैसे हैं?",
        "आज भारत में मौसम अच्छा है, मैं ज़रूर पानी-पूरी खाऊँगा॥",
        "Hello, मेरा computer हिंदी और \u095bरूर दो बार ३ क्\u200dष लिखता है!",
    ],
    "zh": [
        "你好，世界！今天天气怎么样？",
        "银行行长说：“重庆的音乐很重要”，他还得了一本《长城》。",
        "我们用iPhone喝水、看绿色的女儿（嗯，略）； 臺灣的朋友也來了。",
        "〇与𠮷都不常见，3个人 在 研究生命起源……",
    ],
    "ja": [
        "こんにちは、世界！今日は何人の方が来ますか？",
        "「コンピューター」で東京特許許可局を調べたら、ヴァイオリンが見つかった。",
        "ＡＩとhello worldは二千二十四年三月十五日に3.5%増えた・・・ｶﾀｶﾅも。",
        "箸で橋の端を渡る。 ええと、ゐなかの人々は〜ちょっと待って…",
    ],
    "fr": ["Où est l’œuf de Noël ? « Ça », c'est déjà l'été !", "Quatre-vingt-dix élèves… hélas."],
    "it": ["Perché l’università è già chiusa? Però, che città!", "Un po' di caffè, così."],
    "vi": ["Xin chào thế giới, hôm nay trời đẹp quá!", "Người Việt ở Đà Nẵng nghĩ gì?"],
    "ko": ["안녕하세요, 세계! 오늘 날씨가 좋네요.", "「값」을 읽고 ㅋㅋ 웃었어요?"],
    "ar-MSA": _ARABIC,
    "ar-AE": _ARABIC,
    "ar-SA": _ARABIC,
}
_ODD = [
    *"'’‘\"“”«»‹›„‚-‒–—…,.!?:;/()[]{}|#%&*_¿¡।॥،؛؟，。、「」・ー〜 \t\n\xa0\u3000",
    *"079٣३ßẞİıŁłœÿǅΩЖ€😀\u0301\u0308\u093c\u200dকதಕ한ᄀ",
    *("  ", "'s", "s", "--", "||", "| |"),
]


def corpus(language, count):
    """Give the language's sentences, then their words mixed with foreign words and symbols."""
    rng, own = random.Random(language), SENTENCES[language]
    foreign = [word for each in SENTENCES.values() for text in each for word in text.split()]
    words = [word for text in own for word in text.split()]
    changes = [str] * 6 + [str.upper, str.lower, str.title, _decomposed, lambda word: word[1:]]
    yield from own
    yield from map(_decomposed, own)
    for _ in range(count):
        pools = rng.choices([words, _ODD, foreign], [6, 3, 1], k=rng.randint(1, 12))
        parts = (rng.choice(changes)(rng.choice(pool)) for pool in pools)
        yield "".join(part + rng.choice([" ", " ", " ", "", "-"]) for part in parts)


def _decomposed(text):
    return unicodedata.normalize("NFD", text)
