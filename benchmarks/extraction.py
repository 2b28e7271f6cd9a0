"""Measures extraction: python -m benchmarks.extraction DATA [--model provider:model]

DATA is a folder with Memora and LongMemEval in it. With no model this measures `verbatim`, and costs nothing.
"""

import argparse
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import models
from benchmarks.datasets import Session, load
from benchmarks.extraction_adversary import adversary
from benchmarks.extraction_cases import CASES
from benchmarks.extraction_cost import factkeep_spend, mem0_spend
from benchmarks.extraction_keeping import evidence_batches, filter_rates, keep_rates
from factkeep import Memory
from factkeep.domain.errors import ExtractionError
from factkeep.domain.proposals import Extractor
from factkeep.extraction import open_extractor
from factkeep.settings import Settings

PARTS = ("cases", "keeping", "filter", "cost", "adversary")
_PAID_SAMPLE = 100
_COST_SAMPLE = 200


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help=models.HELP)
    parser.add_argument("--extractor", choices=["llm", "mem0"], default="llm", help="what uses the model")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--limit", type=int, help=f"cases, conversations and messages (with a model: {_PAID_SAMPLE})")
    parser.add_argument("--turns", type=int, default=100, help="for the adversary")
    parser.add_argument("--held-out", action="store_true", help="only the data that no rule was tuned on")
    options = parser.parse_args(arguments)

    personas = load(options.data, "memora")[3 if options.held_out else 0 :]
    sessions = [session for persona in personas for session in persona.sessions]
    evidence = []
    if {"keeping", "filter"} & set(options.parts):
        questions = load(options.data, "longmemeval")
        evidence = evidence_batches(questions[1::2] if options.held_out else questions)
    limit = options.limit or (_PAID_SAMPLE if options.model else None)

    with TemporaryDirectory() as name:
        folder = Path(name)
        model = models.named_model(options.model) if options.model else None
        extractor = open_extractor(options.extractor if model else "verbatim", model, Settings(data_dir=folder))
        if "cases" in options.parts:
            _show(f"Cases ({extractor.name})", _cases(extractor, limit, folder / "cases"))
        if "keeping" in options.parts:
            rates = keep_rates(extractor, _sample(sessions, limit), _sample(evidence, limit))
            _show(f"Kept ({extractor.name})", rates)
        if "filter" in options.parts:
            _show("Let through by the small-talk filter", filter_rates(sessions, evidence))
        if "cost" in options.parts:
            _show("Cost of the llm extractor", _cost(sessions[: options.limit or _COST_SAMPLE], folder))
        if "adversary" in options.parts and model:
            _show("Against the gate", adversary(model, sessions, options.turns, folder / "adversary"))


def _cases(extractor: Extractor, limit: int | None, folder: Path) -> dict[str, object]:
    results: dict[str, object] = {}
    with Memory(folder, extractor=extractor, workers=0) as memory:
        for case in CASES[:limit]:
            try:
                results[case.name] = "pass" if case.run(memory) else "FAIL"
            except ExtractionError as error:
                results[case.name] = f"FAIL ({error.__cause__})"
            # A failed batch would be tried again by the next case's flush.
            memory.erase(user_id=case.name)
    return {**results, "passed": f"{list(results.values()).count('pass')} of {len(results)}"}


def _cost(sessions: Sequence[Session], folder: Path) -> dict[str, object]:
    ours, theirs = factkeep_spend(sessions, folder / "factkeep"), mem0_spend(sessions, folder / "mem0")
    return {
        "Memora conversations": len(sessions),
        "calls": f"{ours.calls:,}; mem0ai {theirs.calls:,}; ratio {ours.calls / theirs.calls:.3f}",
        "prompt tokens": f"{ours.tokens:,}; mem0ai {theirs.tokens:,}; ratio {ours.tokens / theirs.tokens:.3f}",
    }


def _sample(items: Sequence, limit: int | None) -> Sequence:
    return random.Random(0).sample(items, limit) if limit and limit < len(items) else items


def _show(title: str, rows: Mapping[str, object]) -> None:
    print(title, *(f"  {name}: {value}" for name, value in rows.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
