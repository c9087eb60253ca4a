"""The page's logic, run in the browser with no view."""

import json

import pytest


def test_a_long_take_survives_split_samples_and_keeps_few_peaks(page):
    outcome = page.evaluate(
        """async () => {
          const { Take } = await import("./playground/audio/take.js");
          const samples = Int16Array.from({ length: 1_100_000 }, (_, index) => index * 7919);
          const [bytes, take] = [new Uint8Array(samples.buffer), new Take()];
          for (let at = 0; at < bytes.length; at += 4001) take.append(bytes.slice(at, at + 4001));
          let [read, wrong] = [0, 0];
          while (read < take.samples) {
            for (const got of await take.read(read, 7001)) wrong += got * 32768 !== samples[read++];
          }
          const saved = new Int16Array(await take.wav().slice(44).arrayBuffer());
          wrong += samples.filter((sample, index) => sample !== saved[index]).length;
          return [read, saved.length, wrong, take.peaks.length <= 2048];
        }"""
    )
    assert outcome == [1_100_000, 1_100_000, 0, True]


def test_events_survive_a_cut_at_any_byte(page):
    events = [{"word": "Zoë 🦜\u2028"}, {"word": "data: \n"}]
    stream = "".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events)
    outcomes = page.evaluate(
        """async (stream) => {
          const { eventsIn } = await import("./playground/server/events.js");
          const bytes = new TextEncoder().encode(stream);
          const read = async (cut) => {
            const start = (body) => {
              [bytes.slice(0, cut), bytes.slice(cut)].forEach((part) => body.enqueue(part));
              body.close();
            };
            return (await Array.fromAsync(eventsIn(new ReadableStream({ start })))).flat();
          };
          return Promise.all([...bytes.keys()].map(read));
        }""",
        stream,
    )
    assert outcomes == [events] * len(stream.encode())


def test_a_word_is_lit_through_a_short_gap_but_not_a_pause(page):
    indexes = page.evaluate(
        """async () => {
          const { Timeline } = await import("./playground/state/timeline.js");
          const timeline = new Timeline();
          timeline.add([[0.5, 1], [1.1, 2], [4, 5]].map(([start, end]) => ({ start, end })));
          return [0, 0.5, 1.05, 1.1, 3, 4.5, 9].map((seconds) => timeline.indexAt(seconds));
        }"""
    )
    assert indexes == [-1, 0, 0, 1, -1, 2, -1]


@pytest.mark.parametrize(
    "error, reviews, stays",
    [
        ({"kind": "unreachable"}, [(["unreachable"], 99)], True),
        ({"kind": "unreachable"}, [(["unreachable"], 0), ([], 1)], False),
        ({"kind": "unavailable"}, [([], 1)], True),  # too brief to be seen, and not yet read
        ({"kind": "unavailable"}, [([], 9)], False),
        ({"kind": "limited", "retryAfterMs": 30_000}, [([], 9)], True),
        ({"kind": "limited", "retryAfterMs": 30_000}, [([], 39)], False),
        ({"kind": "refused"}, [([], 99)], True),
    ],
)
def test_a_notice_lasts_as_long_as_its_cause(page, error, reviews, stays):
    text = page.evaluate(
        """async ([error, reviews]) => {
          const { Notices } = await import("./playground/state/notices.js");
          const [notices, now] = [new Notices(), Date.now()];
          notices.post("here", "Oh.", error);
          for (const [problems, seconds] of reviews) notices.review(problems, now + 1000 * seconds);
          return notices.text("here");
        }""",
        [error, reviews],
    )
    assert text == ("Oh." if stays else "")
