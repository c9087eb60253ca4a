import pytest
import sentencex

from mynah_cluster.text.spoken import normalize
from tests.support.spoken_cases import CASES


def said(text, language="en"):
    return " ".join(passage.text for passage in normalize(text, language) if passage.text)


@pytest.mark.parametrize(("written", "spoken"), CASES)
def test_the_cases_that_are_also_listened_to(written, spoken):
    assert said(written) == spoken


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("1,00,000 or 10 000", "one hundred thousand or ten thousand"),
        ("1,2,3", "one, two, three"),
        ("1e-5", "one times ten to the power of minus five"),
        ("x² + 10⁶", "x squared plus ten to the power of six"),
        ("CO₂ and COVID-19", "CO two and COVID nineteen"),
        ("2x faster, 4x4", "two times faster, four by four"),
        ("#1, ~5, ±3", "number one, about five, plus or minus three"),
        ("-5 to -10 °F", "minus five to minus ten degrees Fahrenheit"),
        ("5/8 or 1-1/2", "five eighths or one and a half"),
        ("50/50, 120/80", "fifty fifty, one hundred twenty over eighty"),
        ("wait 30s in her 30s", "wait thirty seconds in her thirties"),
        ("5m users ran 5m", "five million users ran five meters"),
        ("a 5 km run, 1 ft, 2 ft", "a five kilometer run, one foot, two feet"),
        ("9.8 m/s²", "nine point eight meters per second squared"),
        ("-$20, $1.01", "minus twenty dollars, one dollar and one cent"),
        ("€1.200,50", "one thousand two hundred euros and fifty cents"),
        ("5 USD, $3 million dollars", "five US dollars, three million dollars"),
        ("25/12/2024", "December twenty-fifth, twenty twenty-four"),
        ("Dec 24-26", "December twenty-fourth to twenty-sixth"),
        ("the 4th of July", "the fourth of July"),
        ("2024-01-15T14:00:00Z", "January fifteenth, twenty twenty-four at fourteen hundred UTC"),
        ("2024-03, 2008-09", "March twenty twenty-four, two thousand eight to oh nine"),
        ("100s of 1/1000 s", "hundreds of one thousandth second"),
        ("at 350 5th Ave", "at three hundred fifty, fifth Avenue"),
        ("2000000000", "two billion"),
        ("555-0199", "five five five, zero one nine nine"),
        ("500-1000", "five hundred to one thousand"),
        ("+44 20 7946", "plus four four, two zero, seven nine four six"),
        ("version 3.10", "version three point ten"),
        ("a3f9c2e", "A three F nine C two E"),
        ("README.md in /usr/bin", "README dot MD in slash usr slash bin"),
        ("C++, C# and .NET", "C plus plus, C sharp and dot NET"),
        ("Henry VIII, Chapter IV", "Henry the Eighth, Chapter four"),
        ("I said no. 5 is enough.", "I said no. five is enough."),
        ("She has a Ph.D. in law.", "She has a PhD in law."),
        ("Take twice a day, 1/2 tablet each time.", "Take twice a day, one half tablet each time."),
        ("Cook on 1/2 power until 3/4 full.", "Cook on one half power until three quarters full."),
        ("Today, 2/3 agree.", "Today, two thirds agree."),
        ("Friday, 3/4 or on 1/2 at noon", "Friday, March fourth or on January second at noon"),
        ("12/31 is the deadline", "twelve slash thirty-one is the deadline"),
        ("She scored 12/20.", "She scored twelve out of twenty."),
        ("x - 3 = 4", "x minus three equals four"),
        ("3x - 5 = 10", "three x minus five equals ten"),
        ("x - y = 3", "x minus y equals three"),
        ("a-b=c", "a minus b equals c"),
        ("What is 12 - 5?", "What is twelve minus five?"),
        ("x/2 and v = d/t", "x over two and v equals d over t"),
        ("x**2 + y**2", "x squared plus y squared"),
        ("**a**2 and **Plan b** now", "a two and Plan b now"),
        ("\\frac{a}{b}", "a divided by b"),
        ("\\frac{x+1}{2}", "(x plus one) divided by two"),
        ("pages 5 - 12, 2-3x faster", "pages five to twelve, two to three times faster"),
        ("the x-y plane, v = 5m/s", "the x-y plane, v equals five meters per second"),
        ("About 1 000 000 people", "About one million people"),
        ("2\u202f500\u202f000 residents", "two million five hundred thousand residents"),
        ("12\xa0345 people", "twelve thousand three hundred forty-five people"),
        ("1_000_000", "one million"),
        ("1 800 555 0199", "one, eight zero zero, five five five, zero one nine nine"),
        ("| SSO | ❌ | ✅ |\n| API ✅ | ✓ | ✗ |", "SSO, no, yes API, yes, no"),
        ("Use the <div> tag and the <span> tag", "Use the div tag and the span tag"),
        ("If x <y and y> z", "If x less than y and y greater than z"),
        ("It costs 5$ and $AAPL costs 6$.", "It costs five dollars and AAPL costs six dollars."),
        ("Psalm 23:1, Genesis 1:1", "Psalm twenty-three, one, Genesis one, one"),
        ("Matthew 5:3-12, John 3:16", "Matthew five, three to twelve, John three sixteen"),
        ("2:00 minutes or 1:30 min", "two minutes or one minute and thirty seconds"),
        ("25:00 at 16:9", "twenty-five zero zero at sixteen to nine"),
        ("two $20 bills", "two twenty dollar bills"),
        ("$5 to $10 million", "five to ten million dollars"),
        ("$500 to $2 million", "five hundred dollars to two million dollars"),
        ("record is 10-5-1", "record is ten, five, one"),
        ("1920x1080", "one thousand nine hundred twenty by one thousand eighty"),
        ("2m ago", "two minutes ago"),
        ("x**n, **(note)**s", "x to the power of n, (note)s"),
        ("Gen x - a story", "Gen x - a story"),
    ],
)
def test_shapes_that_are_easily_mistaken(written, spoken):
    assert said(written) == spoken


def test_british_english_puts_the_day_first_and_says_and():
    assert said("3/4/2005", "en-GB") == "the third of April, two thousand and five"
    assert said("£105.01", "en_gb") == "one hundred and five pounds and one penny"


@pytest.mark.parametrize(
    "sentence",
    [
        "Prof. Oak put v3.2 on docs.example.org, e.g. for help@example.org.",
        "Mr. and Mrs. Lee of Acme Inc. met Sen. Ray at 5 p.m. EST on Sept. 3.",
        "It is approx. 6 ft. tall and costs $9/mo. in Jan. and Feb. each year.",
        "J.K. Rowling and J. R. R. Tolkien, i.e. Writers, are in vol. 2, p. 5.",
        "1. See Fig. 3 at St. Mary's on 5th Ave. today.",
    ],
)
def test_no_false_sentence_end_is_left(sentence):
    assert len(sentencex.segment("en", said(sentence))) == 1


@pytest.mark.parametrize(
    "prose",
    [
        'It was late; "really," she said (twice) — and left. Isn\'t it? Well... yes!',
        "The answer is no. Mark sat in the sun. So did I. May I march in May?",
        "Zoë's naïve café is well-known in 北京, Москва and नमस्ते.",
        "The part I like is Part I think, said Malcolm X.",
    ],
)
def test_plain_prose_is_unchanged(prose):
    assert said(prose) == prose
