"""What a vault costs: its first indexing, a turn with it unchanged, one edit by hand, and one by the agent.

python -m benchmarks.vault --notes 5000
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from unittest.mock import patch

from factkeep import Memory, build_graph
from factkeep.domain.notes import Write
from factkeep.models.prompting import tokens_in
from factkeep.testing import HashEmbeddings, ScriptedChatModel

_WORDS = [f"{a}{b}{c}" for a in ("ba", "ko", "mi", "tru", "se") for b in "lnrstv" for c in ("an", "et", "ik", "or")]


def _sentence(rng: random.Random) -> str:
    return f"{' '.join(rng.choices(_WORDS, k=12)).capitalize()}."


def _notes(total: int) -> dict[str, str]:
    """Three sections each. One in 200 is a project, and one in ten an area."""
    rng, notes = random.Random(0), {}
    for n in range(total):
        folder = "Projects" if n % 200 == 0 else f"Areas/area {n % 7}" if n % 10 == 0 else f"Resources/topic {n % 60}"
        parts = "".join(f"\n## Part {part}\n{_sentence(rng)} {_sentence(rng)}\n" for part in (1, 2))
        notes[f"{folder}/Note {n}.md"] = f"---\ndescription: {_sentence(rng)}\n---\n{parts}"
    return notes


def _medians(actions: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """In milliseconds of processor time, all threads together. The actions run in random order."""
    times: list[list[float]] = [[] for _ in actions]
    rng = random.Random(2)
    for _ in range(repeats):
        for action, taken in rng.sample(list(zip(actions, times, strict=True)), len(actions)):
            start = time.process_time()
            action()
            taken.append((time.process_time() - start) * 1000)
    return [statistics.median(taken) for taken in times]


def _turns(memory: Memory, user_id: str) -> Callable[[], object]:
    graph, rng, threads = build_graph(ScriptedChatModel(), memory=memory), random.Random(1), count()

    def turn() -> object:
        config = {"thread_id": f"{user_id} {next(threads) // 10}", "user_id": user_id}
        return graph.invoke({"messages": f"What about {_sentence(rng)}"}, {"configurable": config})

    return turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=5000)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--minilm", action="store_true", help="The default embedder, in place of a hash.")
    given = parser.parse_args()
    notes = _notes(given.notes)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Memory(Path(scratch, "data"), embeddings=None if given.minilm else HashEmbeddings()) as memory,
    ):
        root = Path(scratch, "vault")
        for path, text in notes.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        [first] = _medians([lambda: memory.vault.init(root, user_id="folder")], 1)
        print(f"First indexing of {len(notes):,} notes: {first / 1000:.1f} s")
        print(f"Prompt: {tokens_in(memory.vault.prompt(user_id='folder')):,} tokens")
        memory.notes.apply([Write(*note) for note in notes.items()], user_id="ledger")
        memory.notes.write("Areas/One.md", "One note.", user_id="one note")
        memory.flush()

        users = ("no notes", "one note", "ledger", "folder")
        turns = _medians([_turns(memory, user) for user in users], given.turns)
        print("A turn, in ms:", ", ".join(f"{user} {ms:.1f}" for user, ms in zip(users, turns, strict=True)))
        print(f"The folder adds {turns[3] / turns[2] - 1:.0%}; with its notes, {turns[3] / turns[0] - 1:.0%}")

        path, edits = next(iter(notes)), count()

        def unchanged() -> object:
            return memory.vault.prompt(user_id="folder")

        def by_hand() -> object:
            (root / path).write_text(f"{notes[path]}Edit {next(edits)}.\n")
            return memory.vault.prompt(user_id="folder")

        def by_agent() -> object:
            return memory.vault.edit(path, "", f"Edit {next(edits)}.", user_id="folder")

        print(f"Finding nothing changed, and giving the prompt: {_medians([unchanged], 200)[0]:.2f} ms")
        with patch("factkeep.notes.vault.sync.Watch.is_quiet", return_value=False):
            print(f"The same with no watcher: {_medians([unchanged], 20)[0]:.1f} ms")
        print(f"Taking in an edit by hand: {_medians([by_hand], 9)[0]:.0f} ms")
        print(f"An edit by the agent, with its commit: {_medians([by_agent], 9)[0]:.0f} ms")
        print(f"The doctor: {_medians([lambda: memory.vault.doctor(user_id='folder')], 1)[0]:.0f} ms")


if __name__ == "__main__":
    main()
