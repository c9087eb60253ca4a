"""Templates for numbers in Magpie's Asian languages, as Magpie skips digits and signs.

Unlike a `Vocabulary`, a phrasebook holds templates because word order varies: "50%" is "of a
hundred parts, fifty" in Chinese. It does not handle agreement or counter words.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Phrasebook:
    """One language's templates for signs, measures, fractions, dates and times."""

    signs: dict[str, str]  # infix signs and separators
    measures: dict[str, str]  # by unit or currency sign; "{}" is the number
    fraction: str
    date: str
    times: tuple[str, str]  # on the hour, and past it
    months: str = ""  # their names, unless they are read as plain numbers
    hours: dict[int, str] = field(default_factory=dict)  # likewise


# "$5 million" is said as "5 million dollars".
SCALE = "[十百千万萬亿億兆십백천만억조]++| (?:nghìn|triệu|tỷ|हज़ार|हजार|लाख|करोड़|ألف|مليون|مليار)"
MEASURE = "°[CF]?|[%$€£¥₹₩₫]"


def _signs(words: str) -> dict[str, str]:
    return dict(zip(",.-+×÷=&@~", words.split("|"), strict=True))  # "~" stands for a range


def _measures(templates: str) -> dict[str, str]:
    signs = ("%", "°", "°C", "°F", *"$€£¥₹₩₫")
    return dict(zip(signs, templates.split("|"), strict=True))


def _hours(words: str) -> dict[int, str]:
    return dict(enumerate(words.split(), 1))


PHRASEBOOKS = {
    "ar": Phrasebook(
        _signs("فاصلة|فاصلة|سالب|زائد|ضرب|على|يساوي|و|آت|إلى"),
        _measures(
            "{} بالمئة|{} درجة|{} درجة مئوية|{} درجة فهرنهايت|"
            "{} دولار|{} يورو|{} جنيه|{} ين|{} روبية|{} وون|{} دونغ"
        ),
        fraction="{above} على {below}",
        date="{day} {month} {year}",
        times=("{hour}", "{hour} و {minute} دقيقة"),
        months="يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر",
    ),
    "hi": Phrasebook(
        _signs(",|दशमलव|माइनस|प्लस|गुणा|भाग|बराबर|और|ऐट|से"),
        _measures(
            "{} प्रतिशत|{} डिग्री|{} डिग्री सेल्सियस|{} डिग्री फ़ारेनहाइट|"
            "{} डॉलर|{} यूरो|{} पाउंड|{} येन|{} रुपये|{} वॉन|{} डोंग"
        ),
        fraction="{above} बटा {below}",
        date="{day} {month} {year}",
        times=("{hour} बजे", "{hour} बजकर {minute} मिनट"),
        months="जनवरी फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर अक्टूबर नवंबर दिसंबर",
    ),
    "ja": Phrasebook(
        _signs("、|点|マイナス|プラス|かける|わる|イコール|アンド|アット|から"),
        _measures(
            "{}パーセント|{}度|{}度|華氏{}度|{}ドル|{}ユーロ|{}ポンド|{}円|{}ルピー|{}ウォン|{}ドン"
        ),
        fraction="{below}分の{above}",
        date="{year}年{month}月{day}日",
        times=("{hour}時", "{hour}時{minute}分"),
    ),
    "ko": Phrasebook(
        _signs(",|점|마이너스|더하기|곱하기|나누기|이퀄|앤드|골뱅이|에서"),
        _measures(
            "{} 퍼센트|{} 도|{} 도|화씨 {} 도|{} 달러|{} 유로|{} 파운드|{} 엔|{} 루피|{} 원|{} 동"
        ),
        fraction="{below}분의 {above}",
        date="{year}년 {month}월 {day}일",
        times=("{hour} 시", "{hour} 시 {minute} 분"),
        months="일 이 삼 사 오 유 칠 팔 구 시 십일 십이",
        hours=_hours("한 두 세 네 다섯 여섯 일곱 여덟 아홉 열 열한 열두"),
    ),
    "vi": Phrasebook(
        _signs("phẩy|chấm|âm|cộng|nhân|chia|bằng|và|a còng|đến"),
        _measures(
            "{} phần trăm|{} độ|{} độ C|{} độ F|"
            "{} đô la|{} euro|{} bảng|{} yên|{} rupee|{} won|{} đồng"
        ),
        fraction="{above} phần {below}",
        date="{day} tháng {month} năm {year}",
        times=("{hour} giờ", "{hour} giờ {minute} phút"),
        months="một hai ba tư năm sáu bảy tám chín mười 11 12",
    ),
    "zh": Phrasebook(
        _signs("，|点|负|加|乘|除以|等于|和|艾特|到"),
        _measures(
            "百分之{}|{}度|{}摄氏度|{}华氏度|{}美元|{}欧元|{}英镑|{}元|{}卢比|{}韩元|{}越南盾"
        ),
        fraction="{below}分之{above}",
        date="{year}年{month}月{day}日",
        times=("{hour}点", "{hour}点{minute}分"),
        hours={2: "两"},
    ),
}
