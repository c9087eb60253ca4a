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
        ("de", "1/2 Liter, 1/2 Tasse", "ein halb Liter, eine halbe Tasse"),
        ("es", "1/2 taza", "media taza"),
        ("fr", "3/4 de tasse", "trois quarts de tasse"),
        ("fr", "1_000_000", "un million"),
        ("de", "030 12345678", "null drei null, eins zwei drei vier fünf sechs sieben acht"),
        ("de", "1 000 000 000 Sterne", "eine Milliarde Sterne"),
        ("de", "01/02/2024", "erster Februar zweitausendvierundzwanzig"),
        ("fr", "06 12 34", "zéro six douze trente-quatre"),
        ("de", "| SSO | ❌ | ✔️ |", "SSO, nein, ja"),
        ("hi", "१२ और 1,00,000", "बारह और एक लाख"),
    ],
)
def test_numbers_are_spelled_in_the_language(language, written, spoken):
    assert normalize(written, language) == [Passage(spoken)]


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
        ("zh", "3.5"),
        ("lt", "100000"),
        ("fa", "می\u200cخواهم"),
    ],
)
def test_what_could_be_misread_is_left_as_it_is(language, text):
    assert normalize(text, language) == [Passage(text)]
