"""English as it is written, and the words that a listener should hear.

The spoken side is the passages' text, joined by spaces.
"""

CASES = [
    # Numbers
    (
        "The depot shipped 4,086,512 crates.",
        "The depot shipped four million eighty-six thousand five hundred twelve crates.",
    ),
    ("She came 2nd in her 21st race.", "She came second in her twenty-first race."),
    ("Pi is about 3.14, not .5.", "Pi is about three point one four, not point five."),
    ("Prices rose 10-20% last year.", "Prices rose ten to twenty percent last year."),
    ("They won 3-2 at home.", "They won three to two at home."),
    ("We know that 5 - 3 = 2.", "We know that five minus three equals two."),
    ("The app has 10k users.", "The app has ten thousand users."),
    ("Take vitamin B12 daily.", "Take vitamin B twelve daily."),
    # Years, dates and times
    (
        "In 1984 we packed 1234 boxes.",
        "In nineteen eighty-four we packed one thousand two hundred thirty-four boxes.",
    ),
    (
        "It ran from 1905 to 2005.",
        "It ran from nineteen oh five to two thousand five.",
    ),
    ("I like the 1980s and '90s.", "I like the nineteen eighties and nineties."),
    (
        "On 2031-03-09 it fell to -0.5°C.",
        "On March ninth, twenty thirty-one it fell to minus zero point five degrees Celsius.",
    ),
    ("It is due 3/4/2024.", "It is due March fourth, twenty twenty-four."),
    ("We left on Jan. 5, 2020.", "We left on January fifth, twenty twenty."),
    ("We met on 9 March.", "We met on the ninth of March."),
    ("Come at 7:05 a.m. on Monday.", "Come at seven oh five AM on Monday."),
    ("We close at 5 p.m. Please be early.", "We close at five PM. Please be early."),
    ("We are open Mon-Fri, 9am-5pm.", "We are open Monday to Friday, nine AM to five PM."),
    # Money
    (
        "Pay $18.05 by 6:00, not $2.4 million.",
        "Pay eighteen dollars and five cents by six o'clock, not two point four million dollars.",
    ),
    ("Tea is £3.50 or €4.", "Tea is three pounds and fifty pence or four euros."),
    ("It was $1, then $0.99.", "It was one dollar, then ninety-nine cents."),
    ("They raised $5k and ¥500.", "They raised five thousand dollars and five hundred yen."),
    ("He found a $5 bill.", "He found a five dollar bill."),
    ("It costs $20/month.", "It costs twenty dollars per month."),
    ("Expect $5-10 million.", "Expect five to ten million dollars."),
    # Fractions and units
    ("They’ll add 3/4 cup, won’t they?", "They'll add three quarters cup, won't they?"),
    ("Use 1½ cups of milk.", "Use one and a half cups of milk."),
    ("I rate it 9/10.", "I rate it nine out of ten."),
    ("Walk 1 km, then run 5km.", "Walk one kilometer, then run five kilometers."),
    ("The limit is 100 km/h.", "The limit is one hundred kilometers per hour."),
    ("Add 2 lbs. of flour.", "Add two pounds of flour."),
    ("He is 5'10\" tall.", "He is five feet ten inches tall."),
    ("We won 5 in a row.", "We won five in a row."),
    ("The room is 20 m².", "The room is twenty square meters."),
    # Identifiers
    (
        "Ticket 77777777777777 is now closed.",
        f"Ticket {'seven ' * 14}is now closed.",
    ),
    (
        "Call (555) 123-4567 today.",
        "Call five five five, one two three, four five six seven today.",
    ),
    ("Your code is 4829.", "Your code is four eight two nine."),
    ("Locker 007 is open.", "Locker zero zero seven is open."),
    ("Install Python 3.11.7 first.", "Install Python three point eleven point seven first."),
    ("The router is 10.0.0.1.", "The router is one zero dot zero dot zero dot one."),
    # Abbreviations and addresses
    (
        "Prof. Oak put v3.2 on docs.example.org, e.g. for help@example.org.",
        "Professor Oak put version three point two on docs dot example dot org,"
        " for example for help at example dot org.",
    ),
    (
        "Dr. Smith lives on Elm Dr. near St. Paul's.",
        "Doctor Smith lives on Elm Drive near Saint Paul's.",
    ),
    ("Go to 12 Main St. Then wait.", "Go to twelve Main Street. Then wait."),
    ("No.", "No."),
    ("Take bus No. 5 home.", "Take bus Number five home."),
    ("Bring pens, paper, etc. We start soon.", "Bring pens, paper, et cetera. We start soon."),
    ("The U.S. Army fought in World War II.", "The US Army fought in World War two."),
    ("See https://example.com/help.", "See example dot com slash help."),
    ("Salt & pepper, please.", "Salt and pepper, please."),
    # Markup and emoji
    (
        "## Steps\n- **Rinse** the [filter](https://example.org/f)\n- Wait 2 * 3 days",
        "Steps Rinse the filter Wait two times three days",
    ),
    ("1. Mix well.\n2. Bake it.", "one, Mix well. two, Bake it."),
    ("| Drink | Price |\n|---|--:|\n| Tea | $3 |", "Drink, Price Tea, three dollars"),
    ("Set `max_speed` to *low*.", "Set max speed to low."),
    ("<p>Fish &amp; chips are <b>ready</b>.</p>", "Fish and chips are ready."),
    ("Type <your name> if x < y.", "Type your name if x less than y."),
    ("Oven is hot 🔥\nTray goes in.\nTimer set.", "Oven is hot Tray goes in. Timer set."),
    ("Well done 🎉 Now rest.", "Well done. Now rest."),
    ("Part Two\n\nThe ferry was late", "Part Two The ferry was late"),
    ('Ready. [pause:1s] Steady. <break time="500ms"/> Go.', "Ready. Steady. Go."),
]
