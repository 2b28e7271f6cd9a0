"""Writes the data that later versions must go on opening: `python -m tests.released.sample`, once for each format.

An archive that has been released is never written again.
"""

import tempfile
from pathlib import Path

from factkeep import Memory, build_graph
from factkeep.graph import MemoryStore
from factkeep.memory.maintenance import backup
from factkeep.stores.ledger.migrations import FORMAT
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.extractors import Proposing, adding, changing

KEYS = {"plain": None, "encrypted": "A" * 43}
THREAD = {"configurable": {"thread_id": "t1", "user_id": "ana"}}


def open_memory(folder, kind):
    return Memory(folder, embeddings=HashEmbeddings(32), extractor=Proposing(), encryption_key=KEYS[kind], workers=0)


def fill(memory):
    def says(text, rule, at):
        memory.extractor.rule = rule
        memory.add(
            [{"role": "user", "id": at, "content": text}], user_id="ana", thread_id="past", at=f"{at}T09:00+02:00"
        )
        memory.flush()

    says("I live in Leeds. Bees are my hobby.", adding("Lives in Leeds", "I live in Leeds"), "2024-01-05")
    says("I moved to York.", changing("update", "Lives in Leeds", "Lives in York", reason="moved"), "2024-06-01")
    says("Hull, maybe.", changing("update", "Lives in York", "Lives in Hull", firmness="tentative"), "2024-07-01")
    memory.remember("Is allergic to walnuts", metadata={"topic": "food"}, user_id="ana")
    memory.remember("Always use pnpm", kind="procedure", project_id="shop", user_id="ana")
    forgotten = memory.add(
        {"role": "user", "id": "gone", "content": "I play the oboe."}, user_id="ana", thread_id="past"
    )
    memory.forget(forgotten[0], user_id="ana")
    memory.blocks.write("human", "Goes by Ana", user_id="ana")
    note = memory.notes.write("Areas/bees.md", "Two hives", user_id="ana")
    memory.notes.write(note.path, "Three hives", revision=note.revision, user_id="ana")
    memory.archive.insert("The ferry leaves at nine", user_id="ana")
    memory.spaces.create("team", user_id="ana")
    memory.spaces.grant("team", "bo", "read", user_id="ana")
    memory.remember("Stand-up is at 9", user_id="ana", space="team")
    memory.consent.set("ask_always", user_id="bo")
    MemoryStore(memory).put(("files",), "log", {"content": "Calm seas"})
    build_graph(ScriptedChatModel("Pears."), memory=memory).invoke({"messages": "Which fruit can I eat?"}, THREAD)


if __name__ == "__main__":
    for kind in KEYS:
        with tempfile.TemporaryDirectory() as folder, open_memory(folder, kind) as memory:
            fill(memory)
            backup(memory.settings, Path(__file__).with_name(f"format_{FORMAT}_{kind}.zip"))
