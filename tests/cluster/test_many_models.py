"""More models than workers, on a real cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mynah_cluster.engines import host_memory, registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.qualify.bank import TEXTS
from tests.support import many_models, sounds
from tests.support.cluster import BOOK, eventually, serve
from tests.support.dictating import audio_of, websocket

NAMES = ["pocket/a", "pocket/b", "pocket/c"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return many_models.write(tmp_path_factory.mktemp("models"), "abc")


@pytest.fixture(scope="module")
def shared_cluster(folders):
    """One worker, whose budget holds two of the three models."""
    size = host_memory.loaded_bytes(registry.prepare(str(folders[0]), ModelOptions("f32")), 16)
    flags = *many_models.flags(folders), "--model-memory", 2.5 * size / 2**30
    with serve(*flags, "--workers", 1) as cluster:
        yield cluster


def loaded(cluster):
    (worker,) = cluster.health()["workers"]
    return worker["loaded"]


def test_every_model_is_listed_and_only_the_first_is_loaded(cluster):
    health = cluster.health()
    assert (health["status"], health["models"]) == ("ok", NAMES)
    assert [each["id"] for each in cluster.get("/v1/models").json()["data"]] == NAMES
    assert (health["workers"][0]["models"], loaded(cluster)) == (NAMES, NAMES[:1])
    assert [cluster.metric("workers", model=name) for name in NAMES] == [1, 1, 1]
    assert [cluster.metric("warm_workers", model=name) for name in NAMES] == [1, 0, 0]


def test_the_least_used_model_is_unloaded_and_gives_the_same_bytes_again(cluster):
    said = {model: cluster.pcm("Hello there.", model=model) for model in "aaab"}
    assert loaded(cluster) == ["pocket/a", "pocket/b"]
    said["c"] = cluster.pcm("Hello there.", model="c")
    assert loaded(cluster) == ["pocket/a", "pocket/c"]
    assert len(set(said.values())) == 3
    assert cluster.pcm("Hello there.", model="b") == said["b"]
    assert cluster.metric("loads_total", model="pocket/b") == 2
    assert cluster.metric("unloads_total", model="pocket/b") == 1
    assert cluster.metric("batch_width_count", model="pocket/c") > 0


def test_audio_does_not_depend_on_the_other_models(cluster):
    def say(n):
        return cluster.pcm(TEXTS[n], model="abc"[n % 3], seed=n, stream=n % 2 == 0, max_steps=40)

    alone = {n: say(n) for n in sorted(range(9), key=lambda n: n % 3)}
    with ThreadPoolExecutor(9) as pool:
        assert dict(enumerate(pool.map(say, range(9)))) == alone


def test_a_request_waits_while_the_budget_is_full_of_models_in_use(cluster):
    with ThreadPoolExecutor() as pool, cluster.connect(input=BOOK, model="a", stream=True):
        with cluster.connect(input=BOOK, model="b", stream=True):
            eventually(lambda: cluster.active() == [2])
            waiting = pool.submit(cluster.pcm, "Hello.", model="c")
            eventually(lambda: cluster.health()["queued"] == 1 and loaded(cluster) == NAMES[:2])
        assert waiting.result()
        assert loaded(cluster) == ["pocket/a", "pocket/c"]


def test_a_cloned_voice_and_a_text_stream_outlive_their_models_unloading(cluster):
    assert cluster.upload(sounds.save(sounds.speech_like()), name="mine", model="b").ok
    expected = cluster.pcm("Hello there. Good morning.", model="b", voice="mine", seed=1)
    with cluster.connect(input=BOOK, model="a", stream=True):
        eventually(lambda: cluster.active() == [1])
        cluster.pcm("Hello.", model="c")
        assert "pocket/b" not in loaded(cluster)
    with websocket(cluster) as socket:
        fields = {"model_id": "b", "voice": {"mode": "id", "id": "mine"}, "seed": 1}
        assert audio_of(socket.say(["Hello there. Good ", "morning."], **fields)) == expected


def test_a_stream_resumes_on_a_worker_that_has_to_load_its_model(cluster):
    fields = {"input": BOOK, "model": "c", "max_steps": 300, "seed": 1, "stream": True}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    cluster.role("worker")[0].kill()
    assert response.content == expected
    assert cluster.metric("resumes_total", model="pocket/c") == 1
