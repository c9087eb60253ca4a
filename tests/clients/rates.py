"""Failure rates over seeds. `python -m tests.clients.rates` measures them as the docs give them."""

from pathlib import Path

from mynah_cluster.engines import registry
from tests.clients.ears import Ears, error_rate, insertions, words
from tests.clients.scene import directly
from tests.support.cluster import serve

SHORT_TEXTS = ("No.", "Done.", "Seven.")
PROSE = Path(__file__).with_name("prose.txt").read_text()


def misheard(cluster, ears, text, seeds):
    """The transcript of each seed that was not heard as exactly this text."""
    heard = {seed: ears.hear(directly(cluster, text, seed=seed)) for seed in range(seeds)}
    return {seed: each for seed, each in heard.items() if words(each) != words(text)}


def prose_rates(cluster, ears, seed):
    """Insertions, and errors of all kinds, as shares of the words."""
    heard = ears.hear(directly(cluster, PROSE, seed=seed))
    return insertions(PROSE, heard) / len(words(PROSE)), error_rate(PROSE, heard)


def main():
    ears = Ears()
    with serve("--model", registry.FALLBACK_MODEL, "--workers", 1) as cluster:
        for text in SHORT_TEXTS:
            wrong = misheard(cluster, ears, text, 50)
            print(f"{text} misheard on {len(wrong)} of 50 seeds: {wrong}", flush=True)
        for seed in range(10):
            inserted, wrong = prose_rates(cluster, ears, seed)
            print(f"prose, seed {seed}: {inserted:.2%} inserted, {wrong:.2%} wrong", flush=True)


if __name__ == "__main__":
    main()
