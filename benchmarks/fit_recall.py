"""Fits the ranker's weights, and cross-validates them by conversation.

    python -m benchmarks.fit_recall FOLDER [--keep DIR] [--without SIGNAL ...]

It prints `WEIGHTS` for `factkeep/recall/signals.py`. The examples are what `Memory.search` returns under the weights
in force, so run it again after pasting until the weights settle. A new signal needs a first weight other than 0.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import History, load, load_everyday
from benchmarks.feeding import REPLAYS, feed_once
from factkeep import Memory
from factkeep.recall.signals import WEIGHTS

# Each set's part in the loss, roughly by how many distinct questions it has.
SHARES = {
    "locomo": 1.3,
    "locomo replayed": 0.3,
    "longmemeval": 0.4,
    "memora": 0.1,
    "memora replayed": 0.06,
    "everyday": 0.08,
    "beam": 0.5,
    "prefeval": 0.3,
}
# The data has too few superseded facts, and look-ups of an exact word or code, to fit these to.
FIXED = ("old, and asked for", "sole holder of the words", "identifier")
FOLDS = 5
HITS = 80
RIDGE = 4e-4


class Examples(NamedTuple):
    """One row for each question."""

    signals: np.ndarray
    """For each of its hits, each signal."""
    present: np.ndarray
    """Whether there is a hit in that place."""
    evidence: np.ndarray
    """The share of the question's evidence that each hit is the first to cite."""
    sets: np.ndarray
    folds: np.ndarray

    def where(self, rows: np.ndarray) -> "Examples":
        return Examples(*(field[rows] for field in self))


def gather(folder: Path, data_dir: Path) -> Examples:
    sets = {name: load(folder, name) for name in ("locomo", "longmemeval", "memora", "beam", "prefeval")}
    sets |= {name: sets[name.split()[0]] for name in REPLAYS} | {"everyday": [load_everyday(held_out=False).history]}
    rows = []
    for name, histories in sets.items():
        extractor = REPLAYS[name](histories) if name in REPLAYS else "verbatim"
        with Memory(data_dir / name, extractor=extractor) as memory:
            feed_once(memory, histories)
            for number, history in enumerate(histories):
                rows += [(*row, name, number % FOLDS) for row in _examples(memory, history)]
    return Examples(*map(np.array, zip(*rows, strict=True)))


def _examples(memory: Memory, history: History) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for question in history.questions:
        signals, evidence, cited = np.zeros((HITS, len(WEIGHTS))), np.zeros(HITS), set()
        hits = memory.search(question.text, user_id=history.user_id, limit=HITS, now=question.now)
        hits = [hit for hit in hits if hit.reasons.keys() <= WEIGHTS.keys()]
        for place, hit in enumerate(hits):
            signals[place] = [hit.reasons.get(name, 0) / weight for name, weight in WEIGHTS.items()]
            evidence[place] = len(question.evidence.intersection(hit.source_ids) - cited) / len(question.evidence)
            cited.update(hit.source_ids)
        yield signals, np.arange(HITS) < len(hits), evidence


def fit(examples: Examples, without: Sequence[str] = ()) -> np.ndarray:
    """Newton's method on the softmax loss over each question's hits."""
    weights = np.array([0 if name in without else weight for name, weight in WEIGHTS.items()])
    free = np.array([name not in (*FIXED, *without) for name in WEIGHTS])
    signals = examples.signals[:, :, free]
    flat = signals.reshape(-1, free.sum())
    shares = np.array([SHARES[name] / np.sum(examples.sets == name) for name in examples.sets])
    target = examples.evidence * shares[:, None]
    mass = target.sum(axis=1)
    for _ in range(20):
        totals = _totals(examples, weights)
        chance = np.exp(totals - totals.max(axis=1, keepdims=True))
        chance /= chance.sum(axis=1, keepdims=True)
        expected = np.einsum("qh,qhs->qs", chance, signals)
        slope = mass @ expected - target.ravel() @ flat + RIDGE * weights[free]
        curvature = (flat.T * (chance * mass[:, None]).ravel()) @ flat - (expected.T * mass) @ expected
        step = np.linalg.solve(curvature + RIDGE * np.eye(free.sum()), slope)
        weights[free] -= step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 0.01:
            break
    return weights


def cross_validate(examples: Examples, without: Sequence[str] = ()) -> dict[str, float]:
    """recall@10 on each set, with each question ranked by weights that never saw its conversation."""
    recall = np.zeros(len(examples.sets))
    for fold in range(FOLDS):
        held_out = examples.where(examples.folds == fold)
        order = np.argsort(-_totals(held_out, fit(examples.where(examples.folds != fold), without)), axis=1)
        recall[examples.folds == fold] = np.take_along_axis(held_out.evidence, order[:, :10], axis=1).sum(axis=1)
    return {name: round(float(recall[examples.sets == name].mean()), 3) for name in SHARES}


def _totals(examples: Examples, weights: np.ndarray) -> np.ndarray:
    return np.where(examples.present, examples.signals @ weights, -1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the locomo, longmemeval, memora, beam and prefeval files")
    parser.add_argument("--keep", type=Path, help="keep the loaded data here, so that the next run embeds nothing")
    parser.add_argument("--without", nargs="+", default=(), choices=WEIGHTS, metavar="SIGNAL", help="leave these out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        examples = gather(options.folder, options.keep or Path(scratch))
    print(f"# Cross-validated recall@10: {cross_validate(examples, options.without)}\nWEIGHTS = {{")
    for name, weight in zip(WEIGHTS, fit(examples, options.without), strict=True):
        print(f'    "{name}": {weight:.2f},')
    print("}")


if __name__ == "__main__":
    main()
