import random
import re

import pytest

from mynah_cluster.text.spoken import Passage, normalize


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("de-DE", "1.200 Gäste, 3,5 %", "eintausendzweihundert Gäste, drei Komma fünf Prozent"),
        ("de", "3. Mai 1984", "dritter Mai neunzehnhundertvierundachtzig"),
        (
            "de",
            "Am 03.05.2001 war der 2. Tag.",
            "Am dritten Mai zweitausendeins war der zweite Tag.",
        ),
        ("de", "12,50 € um 14:30 Uhr", "zwölf Euro fünfzig um vierzehn Uhr dreißig"),
        ("de", "1 Million, Stand 1.5", "eine Million, Stand eins Punkt fünf"),
        ("de-CH", "1'200 und 2.5", "eintausendzweihundert und zwei Punkt fünf"),
        ("fr", "Le 1er mai, 2\u202f000 amis", "Le premier mai, deux mille amis"),
        ("fr-BE", "70", "septante"),
        ("es", "¿1.500 o 2,5?", "¿mil quinientos o dos coma cinco?"),
        ("es-MX", "1,500", "mil quinientos"),
        ("it", "1° posto, -3 °C", "primo posto, meno tre gradi Celsius"),
        ("pt-BR", "R$ 20 na 2ª vez", "vinte reais na segunda vez"),
        ("nl", "de 3e keer, 10-20", "de derde keer, tien tot twintig"),
        ("zh-CN", "2024年有1,205人。", "二零二四年有一千二百零五人。"),
        ("ru", "**21** год 🔥", "двадцать один год"),
        ("fr", "5 - 3 = 2", "cinq moins trois égale deux"),
        ("de", "5-3=2", "fünf minus drei gleich zwei"),
        ("es", "1 millón, 1 perro, 21 años", "un millón, un perro, veintiún años"),
        ("es", "1 casa, 1 día, 11 años", "una casa, un día, once años"),
        ("es", "1 de mayo, paso 1 listo", "uno de mayo, paso uno listo"),
        (
            "it",
            "1 milione, 1 anno, 1 volta, 1 studente",
            "un milione, un anno, una volta, uno studente",
        ),
        ("de", "1 Auto, 1 Woche, 1 Uhr, 1 und 2", "ein Auto, eine Woche, ein Uhr, eins und zwei"),
        ("de", "1/2 Liter, 1/2 Tasse", "ein halber Liter, eine halbe Tasse"),
        ("es", "1/2 taza", "media taza"),
        ("fr", "3/4 de tasse", "trois quarts de tasse"),
        ("fr", "1_000_000", "un million"),
        ("de", "030 12345678", "null drei null, eins zwei drei vier fünf sechs sieben acht"),
        ("de", "1 000 000 000 Sterne", "eine Milliarde Sterne"),
        ("de", "01/02/2024", "erster Februar zweitausendvierundzwanzig"),
        ("fr", "06 12 34", "zéro six douze trente-quatre"),
        ("de", "| SSO | ❌ | ✔️ |", "SSO, nein, ja"),
        ("hi", "१२ और 1,00,000", "बारह और एक लाख"),
        ("hi", "₹5 लाख पर 2.5% ब्याज", "पाँच लाख रुपये पर दो दशमलव पाँच प्रतिशत ब्याज"),
        ("hi", "15/03/2024, 10:30", "पन्द्रह मार्च दो हज़ार चौबीस, दस बजकर तीस मिनट"),
        ("hi", "9:00 बजे", "नौ बजे"),
        ("zh", "涨了3.5%，约¥2万。", "涨了百分之三点五，约二万元。"),
        ("zh", "2024-03-15的2:00是-3°C", "二零二四年三月十五日的两点是负三摄氏度"),
        ("zh", "3-5天用完1/4", "三到五天用完四分之一"),
        ("ja", "10:30に$1.5を払う", "十時三十分に一点五ドルを払う"),
        ("ko", "2024-06-01 3:15", "이천이십사년 유월 일일 세 시 십오 분"),
        ("vi", "1.500₫ và 2,5%", "một nghìn năm trăm đồng và hai phẩy năm phần trăm"),
        ("ar-SA", "نسبة ٣٫٥٪", "نسبة ثلاثة فاصلة خمسة بالمئة"),
    ],
)
def test_numbers_are_spelled_in_the_language(language, written, spoken):
    assert normalize(written, language) == [Passage(spoken)]


@pytest.mark.parametrize("language", ["ar", "hi", "ja", "ko", "vi", "zh", "de", "es", "pt-BR"])
def test_no_digit_or_sign_is_left_for_a_model_that_would_drop_it(language):
    rng = random.Random(language)
    parts = [*"0123456789" * 2, *".,:/-%$€°+= x年", "2024", "000", "٣", "५", "７"]
    for _ in range(150):
        written = "".join(rng.choices(parts, k=rng.randint(1, 24)))
        spoken = " ".join(passage.text for passage in normalize(written, language))
        assert not re.search(r"[\d%€°+=]", spoken), written


def test_a_german_number_that_is_no_ordinal_ends_its_sentence():
    passages = normalize("Es waren 20. Dann kam er.", "de")
    assert passages == [Passage("Es waren zwanzig."), Passage("Dann kam er.")]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("xx", "12 things, 50%"),
        ("", "12"),
        ("ru", "5-й дом, 3,5"),
        ("pl", "3. maja"),
        ("th", "3.5"),
        ("lt", "100000"),
        ("fa", "می\u200cخواهم"),
    ],
)
def test_what_could_be_misread_is_left_as_it_is(language, text):
    assert normalize(text, language) == [Passage(text)]
