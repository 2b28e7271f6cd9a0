"""How much memory and time does a large ChatGPT export take? Run `python -m benchmarks.importing --help`.

The export is made up, in the shape of a real one: short questions, long replies, reasoning, searches and edits.
The embedder is a stand-in of the default model's width, so the times leave the model out.
"""

import argparse
import json
import random
import resource
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from factkeep import InvalidInputError, Memory
from factkeep.interchange import export_to, import_from

WIDTH = 384
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


class StandIn(Embeddings):
    def __init__(self) -> None:
        self._vectors = np.random.default_rng(0).standard_normal((4096, WIDTH), np.float32)

    def embed_documents(self, texts: list[str]) -> Any:
        hashes = np.array([zlib.crc32(text.encode()) for text in texts])
        return self._vectors[hashes % 4096] + self._vectors[(hashes >> 12) % 4096]

    def embed_query(self, text: str) -> Any:
        return self.embed_documents([text])[0]


class Author:
    def __init__(self) -> None:
        self._chance = chance = random.Random(0)
        words = ["".join(chance.choices(_SYLLABLES, k=chance.randint(2, 4))) for _ in range(20_000)]
        self._phrases = [" of the ".join(" ".join(chance.choices(words, k=3)) for _ in range(2)) for _ in range(50_000)]

    def conversation(self, number: int) -> dict[str, Any]:
        chance, at = self._chance, 1_680_000_000 + 3000 * number
        mapping: dict[str, Any] = {"root": {"id": "root", "message": None, "parent": None, "children": []}}

        def add(parent: str, role: str, content: dict[str, Any], recipient: str = "all") -> str:
            id = f"{chance.getrandbits(128):032x}"
            metadata = {"model_slug": "gpt", "request_id": id, "citations": [], "finish_details": {"type": "stop"}}
            message = {"id": id, "author": {"role": role, "name": None, "metadata": {}}, "content": content}
            message |= {"create_time": at + len(mapping), "update_time": None, "status": "finished_successfully"}
            message |= {"end_turn": True, "weight": 1.0, "metadata": metadata, "recipient": recipient}
            mapping[id] = {"id": id, "message": message, "parent": parent, "children": []}
            mapping[parent]["children"].append(id)
            return id

        last = "root"
        for _ in range(chance.randint(1, 12)):
            told = f"I have a {chance.choice(self._phrases)}. " * (chance.random() < 0.1)
            last = add(last, "user", _text(f"{told}What is the {chance.choice(self._phrases)}?"))
            if chance.random() < 0.3:
                last = add(last, "assistant", {"content_type": "thoughts", "thoughts": [{"content": self._prose(15)}]})
            if chance.random() < 0.2:
                last = add(last, "assistant", {"content_type": "code", "text": self._prose(1)}, "web")
                last = add(last, "tool", {"content_type": "tether_quote", "text": self._prose(100)})
            if chance.random() < 0.1:
                add(last, "assistant", _text(self._prose(30)))
            last = add(last, "assistant", _text(self._prose(chance.randint(5, 60))))
        return {"id": str(number), "title": self._prose(1), "create_time": at, "mapping": mapping, "current_node": last}

    def _prose(self, sentences: int) -> str:
        return " ".join(f"The {phrase}." for phrase in self._chance.choices(self._phrases, k=sentences))


def _text(text: str) -> dict[str, Any]:
    return {"content_type": "text", "parts": [text]}


def write_export(path: Path, megabytes: int) -> None:
    author, number = Author(), 0
    with path.open("w") as file:
        while file.tell() < megabytes * 10**6:
            file.write(("," if number else "[") + json.dumps(author.conversation(number)))
            number += 1
        file.write("]")


@contextmanager
def measured(step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{step:<32} {time.process_time() - start:8.2f} s of CPU   peak so far {peak:5.0f} MB", flush=True)


def refusals(memory: Memory, folder: Path) -> None:
    bomb = zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with bomb, bomb.open("conversations.json", "w") as member:
        for _ in range(200):
            member.write(b" " * 10**6)
    (folder / "nested.json").write_text("[" * 10**7)
    for name in ("bomb.zip", "nested.json"):
        with measured(f"refuse {name}"), suppress(InvalidInputError):
            import_from(memory, folder / name, user_id="ana")
            raise AssertionError(f"{name} was imported")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--store", choices=["chroma", "lancedb"], default="chroma")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        export = folder / "conversations.json"
        write_export(export, options.megabytes)
        with Memory(folder / "data", options.store, embeddings=StandIn(), extractor="verbatim", workers=0) as memory:
            refusals(memory, folder)
            with measured("import"):
                report = import_from(memory, export, user_id="ana")
            with measured("extract and finish the index"):
                memory.flush()
            print(f"{report.messages:,} messages, {memory.status().facts:,} facts", flush=True)
            with measured("export"):
                export_to(memory, folder / "ana.jsonl", user_id="ana")
            with measured("import again"):
                assert not import_from(memory, export, user_id="ana").new


if __name__ == "__main__":
    main()
