"""A sentence in each language, for hearing what a voice sounds like."""

# Any other language counts to ten, which its own front end puts into words.
_COUNTING = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10."
_SENTENCES = {
    "ar": "مرحبا! هذا هو صوتي. الطقس جميل اليوم.",
    "ca": "Hola! Aquesta és la meva veu. Avui fa bon temps.",
    "cs": "Dobrý den! Takhle zní můj hlas. Dnes je krásné počasí.",
    "da": "Hej! Sådan lyder min stemme. Det er dejligt vejr i dag.",
    "de": "Hallo! So klingt meine Stimme. Wollen wir heute im Park spazieren gehen?",
    "el": "Γεια σας! Αυτή είναι η φωνή μου. Ο καιρός είναι ωραίος σήμερα.",
    "en": "Hello! This is how my voice sounds. Shall we go for a walk in the park today?",
    "es": "¡Hola! Así suena mi voz. ¿Damos un paseo por el parque hoy?",
    "fi": "Hei! Tältä ääneni kuulostaa. Tänään on kaunis sää.",
    "fr": "Bonjour ! Voici le son de ma voix. Et si nous allions nous promener au parc ?",
    "hi": "नमस्ते! यह मेरी आवाज़ है। आज मौसम बहुत अच्छा है।",
    "hu": "Jó napot! Ilyen a hangom. Ma szép idő van.",
    "it": "Ciao! Questa è la mia voce. Facciamo una passeggiata nel parco oggi?",
    "ja": "こんにちは。これが私の声です。今日は公園を散歩しませんか。",
    "ko": "안녕하세요! 이것이 제 목소리입니다. 오늘은 날씨가 좋네요.",
    "nl": "Hallo! Zo klinkt mijn stem. Zullen we vandaag in het park gaan wandelen?",
    "no": "Hei! Slik høres stemmen min ut. Det er fint vær i dag.",
    "pl": "Dzień dobry! Tak brzmi mój głos. Dzisiaj jest piękna pogoda.",
    "pt": "Olá! Esta é a minha voz. Vamos dar um passeio no parque hoje?",
    "ro": "Bună ziua! Așa sună vocea mea. Astăzi este vreme frumoasă.",
    "ru": "Здравствуйте! Так звучит мой голос. Сегодня прекрасная погода.",
    "sv": "Hej! Så här låter min röst. Det är fint väder i dag.",
    "tr": "Merhaba! Bu benim sesim. Bugün hava çok güzel.",
    "uk": "Добрий день! Так звучить мій голос. Сьогодні чудова погода.",
    "vi": "Xin chào! Đây là giọng nói của tôi. Hôm nay trời rất đẹp.",
    "zh": "你好！这是我的声音。今天我们去公园散步好吗？",
}


def for_language(tag: str) -> str:
    return _SENTENCES.get(tag.partition("-")[0], _COUNTING)
