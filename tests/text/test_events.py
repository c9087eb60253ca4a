"""Events such as "(laugh)" and "[笑]" survive normalisation for a model that performs them."""

import pytest

from mynah_cluster.text.reader import Reader
from mynah_cluster.text.segments import Segmenter
from mynah_cluster.text.spoken import normalize

KEPT = [
    "(sigh) It is good to hear you.",
    "Well (clears throat), we begin (laugh)!",
    "That was close. (laugh)",
    "(cough)",
    "[笑] 欢迎来到今晚的故事时间。",
    "[笑]欢迎[清嗓子]，大家好[叹气]。",
    "你好 [笑] 再见 [咳嗽][叹气] 好吧。",
    "真的吗？ [笑]",
    "[笑]",
    "[笑](小声)今天很好.",
]


def spoken(passages):
    return " ".join(passage.text for passage in passages)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("text", KEPT)
def test_an_event_is_kept_whole_or_streamed(text, language):
    passages = normalize(text, language, keeps_events=True)
    assert spoken(passages) == " ".join(each.written for each in passages) == text
    reader = Reader(language, keeps_events=True)
    assert [each for part in text for each in reader.push(part)] + reader.close() == passages


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("［笑］ 你好。", "[笑] 你好。"),
        ("[ 笑 ] 你好。", "[笑] 你好。"),
        ("请看[文档](https://example.com)吧。", "请看文档吧。"),
        ("[laugh] Hello there.", "(laugh) Hello there."),
    ],
)
def test_other_spellings_and_links(text, expected):
    assert spoken(normalize(text, "zh", keeps_events=True)) == expected


def test_other_models_get_no_square_brackets():
    assert "[" not in spoken(normalize("[笑] 你好[叹气]。", "zh"))


@pytest.mark.parametrize(("word", "event"), [("天", "[清嗓子]"), ("on ", "(clears throat) ")])
def test_a_long_sentence_is_never_cut_within_an_event(word, event):
    segmenter = Segmenter(len, limit=40)
    for before in range(70):
        parts = list(segmenter.split(word * before + event + word * (70 - before)))
        assert len(parts) > 1 and any(event.strip() in part for part in parts), parts
