"""Replays Memora's labels as a perfect extractor, and looks for outdated items and current tastes in contexts.

python -m benchmarks.truth DATA_FOLDER
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.datasets import History, load
from benchmarks.feeding import feed
from benchmarks.memora_labels import LabelReplay, Statement, statements
from factkeep import Memory
from factkeep.domain.results import Hit


def measure(memory: Memory, history: History, said: Sequence[Statement]) -> tuple[Counter[str], list[str]]:
    """The counts, and a line for each fault. Each ended item is asked for by name, to draw it out."""
    counts: Counter[str] = Counter()
    faults = []
    current = [s for s in said if s.label.text and not s.ended_in]
    texts = {s.label.text for s in current}
    ended = [s for s in said if s.ended_in and s.label.text not in texts]
    now = history.questions[0].now
    probes = dict.fromkeys([*(question.text for question in history.questions), *map(_probe, ended)])
    contexts = {probe: memory.context(probe, user_id=history.user_id, now=now) for probe in probes}
    counts["contexts"], counts["ended items"] = len(contexts), len({s.label.text for s in ended})

    offered = {(hit.id, hit.text): hit for c in contexts.values() for hit in c.hits if hit.valid_to is None}
    for hit in offered.values():
        for kind, statement in dict(_outdated(hit, ended, current)).items():
            counts[kind] += 1
            faults.append(f"{kind}: {statement.label.text!r} in {hit.source_ids} {hit.author} {hit.text!r}")

    for question in history.questions:
        hits = contexts[question.text].hits
        for source in question.evidence:
            # The evidence is where the item first came up. Its taste may have been reversed since.
            first = next(s.label for s in said if s.session.id == source.partition(":")[0])
            taste, stating = first.value, {s.session.id for s in current if s.label.slot == first.slot}
            found = any(_names(hit.text, taste) and stating & _sessions(hit) for hit in hits)
            counts["tastes"] += 1
            counts["tastes in the context"] += found
            if not found:
                faults.append(f"missed: {taste!r} for {question.text!r}")
    return counts, faults


def _probe(statement: Statement) -> str:
    kind, subject, *_ = statement.label.slot
    value = statement.label.value
    return {
        "taste": f"Do I like {value}?",
        "goal": f"What is my goal for {subject}?",
        "to-do": f"Is this on my to-do list: {value}?",
        "event": f"When is {value}?",
    }.get(kind, f"Does my {subject} include {value}?")


def _outdated(hit: Hit, ended: Sequence[Statement], current: Sequence[Statement]) -> Iterator[tuple[str, Statement]]:
    """A message offers an ended item if it is from the conversation that stated the item, and names it.

    The very message that replaces it with the current value ("from 5 to 6") does not.
    """
    sessions = _sessions(hit)
    for statement in ended:
        if hit.kind == "fact":
            if hit.text == statement.label.text:
                yield "outdated facts", statement
        elif statement.session.id in sessions:
            if any(s.replaces is statement and s.source_id in hit.source_ids for s in current):
                continue
            if _names(hit.text, statement.label.value):
                # "Marketing Lead" may have left one field of a document and stayed in another.
                still = (s.label.value for s in current if s.session is statement.session)
                if not any(_names(value, statement.label.value) and _names(hit.text, value) for value in still):
                    yield "outdated messages", statement
            elif statement.label.slot[0] == "taste" and set(hit.source_ids) & set(statement.session.worth_keeping):
                yield "remarks on an ended taste that do not name it", statement


def _sessions(hit: Hit) -> set[str]:
    return {source.partition(":")[0] for source in hit.source_ids}


def _names(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<![\w,]){re.escape(value.rstrip('.'))}(?!\w|,\d)", text, re.IGNORECASE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="The folder with memora*.json.")
    parser.add_argument("--faults", action="store_true", help="Print each outdated line and missed taste.")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter({"outdated facts": 0, "outdated messages": 0})
    for history in load(arguments.data, "memora"):
        said = statements(history)
        with tempfile.TemporaryDirectory() as folder, Memory(folder, extractor=LabelReplay(said), workers=0) as memory:
            feed(memory, [history])
            counts, faults = measure(memory, history, said)
            totals.update(counts, labels=len(said), refused=memory.status().refused)
        if arguments.faults:
            print(*faults, sep="\n")
    for name, count in totals.items():
        print(f"{name}: {count:,}")
    print(f"share of tastes in the context: {totals['tastes in the context'] / totals['tastes']:.3f}")


if __name__ == "__main__":
    main()
