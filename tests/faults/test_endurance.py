"""Memory, descriptors and admission under long loads. The model is the small stand-in."""

import random
from concurrent.futures import ThreadPoolExecutor

import psutil

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.qualify.bank import TEXTS
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, megabytes, refusal, serve


def test_5000_mixed_requests_a_fifth_of_them_abandoned(pocket_folder, tmp_path):
    def one(number):
        rng = random.Random(number)
        fields = {
            "input": " ".join(rng.choices(TEXTS, k=rng.choice([1, 1, 2, 20]))) + f" Take {number}.",
            "voice": rng.choice(["alba", "jean", "marius", "mine"]),
            "response_format": rng.choice(list(CONTENT_TYPES)),
            "speed": rng.choice([1, 1, 1.5]),
            "seed": number,
        }
        if number % 5:
            form = rng.choice([{}, {"stream": True}, {"stream_format": "sse"}])
            assert cluster.post(max_steps=rng.randint(1, 30), **fields, **form).ok
        elif rng.random() < 0.5:
            with cluster.post(lazily=True, stream=True, **fields) as response:
                assert next(response.iter_content(None))
        else:
            with cluster.connect(**fields):
                pass

    with serve("--model", pocket_folder, "--data-dir", tmp_path) as cluster:
        cluster.upload(sounds.save(sounds.speech_like()), name="mine")
        family, readings = [psutil.Process(cluster.process.pid), *cluster.descendants()], []
        with ThreadPoolExecutor(8) as pool:
            for first in range(0, 5000, 1000):
                list(pool.map(one, range(first, first + 1000)))
                eventually(lambda: not any(cluster.active()))
                readings.append((megabytes(family), [process.num_fds() for process in family]))
        assert cluster.metric("restarts_total") == 0
        assert cluster.metric("cancels_total") > 300
    print("\nMB and descriptors of each process, every 1,000 requests:", *readings, sep="\n")
    (memory, descriptors), (last_memory, last_descriptors) = readings[1], readings[-1]
    assert all(last - first < 8 for first, last in zip(memory, last_memory, strict=True))
    assert sum(last_descriptors) <= sum(descriptors) + 2  # a probe's connection may still be open


def test_a_100000_character_job_holds_no_more_memory_than_a_short_one(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1) as cluster, ThreadPoolExecutor() as pool:
        cluster.pcm(BOOK[:5000])
        family = cluster.descendants()
        before = peak = sum(megabytes(family))

        def size_of_the_job():
            response = cluster.post(input=(BOOK * 2)[:100_000], lazily=True, timeout=900)
            return sum(map(len, response.iter_content(1 << 20)))

        job, beside = pool.submit(size_of_the_job), 0
        while not job.done():
            beside += bool(cluster.pcm(TEXTS[0], stream=True))
            peak = max(peak, sum(megabytes(family)))
        size = job.result() / 2**20
    print(f"\n{size:.0f} MB of audio added {peak - before:.1f} MB, beside {beside} live streams")
    assert peak - before < 15 < size / 4
    assert beside > 20


def test_ten_times_the_capacity_is_served_whole_or_refused(pocket_folder):
    """benchmarks/overload.py has the timing of this."""
    with serve("--model", pocket_folder, "--max-streams", 4, "--queue-timeout", 0.2) as cluster:
        expected = cluster.pcm(BOOK[:300])

        def one(_):
            response = cluster.post(input=BOOK[:300], stream=True)
            if not response.ok:
                return *refusal(response), response.headers["Retry-After"]
            return response.content == expected and sum(cluster.active()) <= 4

        with ThreadPoolExecutor(40) as pool:
            assert set(pool.map(one, range(400))) == {True, (503, "busy", "1")}
