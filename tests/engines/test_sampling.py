"""The sampler, on the host and in a graph."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.onnx.builder import Graph
from mynah_cluster.runtime.onnx.depth import GraphSampler
from mynah_cluster.runtime.sampling import Draws, Sampling

LOGITS = np.array([1.0, 3.0, 9.0, 2.0, 2.0, 0.5, 3.0, -1.0], np.float32)
BANNED = np.where(np.arange(8) == 2, -np.inf, 0).astype(np.float32)


def in_a_graph(draws, logits, draw):
    graph = Graph(Path("sampler"))
    sampler = GraphSampler(graph, len(draws.noise), logits.shape[1])
    graph.output("tokens", sampler.sample(graph.input("logits", logits.shape), draw))
    session = sessions.open_session(graph.serialize(), threads=1)
    return session.run(None, {"logits": logits, **vars(draws)})[0][:, 0]


def draws_for(settings, seed=0):
    rng = np.random.default_rng(seed)
    rows = [Sampling(temperature, top_k, rng, *top_p) for temperature, top_k, *top_p in settings]
    return Draws.of(rows, np.tile(BANNED, (len(rows), 1)), draws=2)


@pytest.mark.parametrize("sample", [Draws.sample, in_a_graph])
@pytest.mark.parametrize(
    ("temperature", "top_k", "kept"),
    [
        (0.6, 1, [1, 6]),  # a tie for the first place
        (0.6, 3, [1, 3, 4, 6]),  # and for the last
        (2.0, 5, [0, 1, 3, 4, 6]),
        (1.5, 100_000, [0, 1, 3, 4, 5, 6, 7]),
    ],
)
def test_draws_follow_the_softmax_of_the_best(sample, temperature, top_k, kept):
    count = 10_000
    tokens = sample(draws_for([(temperature, top_k)] * count), np.tile(LOGITS, (count, 1)), 1)
    assert np.unique(tokens).tolist() == kept
    expected = np.exp(LOGITS[kept] / temperature)
    expected *= count / expected.sum()
    assert (np.abs(np.bincount(tokens)[kept] - expected) < 4 * np.sqrt(expected)).all()


@pytest.mark.parametrize("sample", [Draws.sample, in_a_graph])
@pytest.mark.parametrize(
    ("top_k", "top_p", "kept"),
    [
        (8, 0, [1, 6]),
        (8, 0.6, [1, 6]),  # these two have 0.67 of the mass
        (8, 0.7, [1, 3, 4, 6]),
        (4, 0.7, [1, 6]),  # and 0.73 of that of the best four
        (8, 0.95, [0, 1, 3, 4, 6]),
    ],
)
def test_top_p_keeps_the_fewest_that_pass_it_among_the_top_k(sample, top_k, top_p, kept):
    tokens = sample(draws_for([(1, top_k, top_p)] * 500), np.tile(LOGITS, (500, 1)), 0)
    assert np.unique(tokens).tolist() == kept


@pytest.mark.parametrize("sample", [Draws.sample, in_a_graph])
@pytest.mark.parametrize("temperature", [0, 1e-45])
def test_greedy_takes_the_first_of_the_best(sample, temperature):
    tokens = sample(draws_for([(temperature, 80)] * 50), np.tile(LOGITS, (50, 1)), 0)
    assert set(tokens) == {1}


def test_the_graph_and_the_host_agree_on_rows_with_their_own_settings_and_many_ties():
    settings = list(product((0, 0.1, 0.6, 2), (1, 2, 3, 7, 8, 9), (0, 0.5, 0.9, 1))) * 10
    logits = np.random.default_rng(1).integers(-2, 3, (len(settings), 8)).astype(np.float32)
    draws = draws_for(settings)
    assert np.array_equal(in_a_graph(draws, logits, 1), draws.sample(logits, 1))
    assert not np.array_equal(draws.sample(logits, 0), draws.sample(logits, 1))
