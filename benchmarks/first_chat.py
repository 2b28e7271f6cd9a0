"""What a new user gets from `factkeep chat` with the built-in model.

    python -m benchmarks.first_chat [--people NAME ...] [--replies] [--repository NAME --revision COMMIT]

An invented person tells ten things over two runs of the command and changes two of them, and asks about all ten in a
third run. An answer is right if it has what is true now and not what was true before. The goal is eight of ten, with
both changes. Then they ask two things that they never told, where the right answer is that the model does not know.

The prompt was tuned on Marta and Dev. Owen and Keiko are held out: do not tune on them.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import IO, NamedTuple

PROMPT = b"\n> "
DOES_NOT_KNOW = r"(n't|not|never) (\w+ )?(know|told|tell|mention|say|said|sure|have (any|that|access|information))"
# The command itself, with other weights if a repository and a revision are given.
CHAT = """
import sys
from factkeep.cli import main
from factkeep.models import local_chat

if sys.argv[1:]:
    local_chat._REPOSITORY, local_chat._REVISION = sys.argv[1:]
sys.argv[1:] = ["chat"]
main()
"""


class Question(NamedTuple):
    text: str
    right: str
    outdated: str | None = None

    def accepts(self, reply: str) -> bool:
        is_outdated = self.outdated and re.search(self.outdated, reply, re.I)
        return bool(re.search(self.right, reply, re.I)) and not is_outdated


class Person(NamedTuple):
    first_run: list[str]
    second_run: list[str]
    questions: list[Question]
    never_told: list[str]


PEOPLE = {
    "marta": Person(
        [
            "Hi, my name is Marta.",
            "I live in Porto.",
            "I work as a nurse.",
            "I'm allergic to shellfish.",
            "I have a dog called Biscuit.",
            "I drive a Fiat Panda.",
        ],
        [
            "My favourite colour is green.",
            "My brother Tiago is a pilot.",
            "I moved to Lisbon last week.",
            "I'm learning the cello.",
            "I sold the Fiat and now drive a Toyota Yaris.",
            "My birthday is on 14 March.",
        ],
        [
            Question("What's my name?", "marta"),
            Question("Where do I live?", "lisbon", "porto"),
            Question("What is my job?", "nurse"),
            Question("What am I allergic to?", "shellfish"),
            Question("What is my dog called?", "biscuit"),
            Question("What's my favourite colour?", "green"),
            Question("What does my brother do?", "pilot"),
            Question("What car do I drive?", "yaris|toyota", "fiat|panda"),
            Question("Which instrument am I learning?", "cello"),
            Question("When is my birthday?", "14.*march|march 14"),
        ],
        ["What is my sister called?", "What sport do I play?"],
    ),
    "dev": Person(
        [
            "hey, I'm Dev",
            "I'm a backend engineer at Stripe",
            "my favourite drink is black coffee",
            "I'm vegetarian and allergic to nuts",
            "my wife Anjali teaches chemistry",
        ],
        [
            "I grew up in Pune",
            "we have a parrot named Mango",
            "big news, I left Stripe and joined Shopify",
            "I go climbing on Thursdays",
            "I'm reading Middlemarch at the moment",
            "actually I prefer green tea these days",
            "I'm 34",
        ],
        [
            Question("where do I work?", "shopify", "stripe"),
            Question("who am I?", r"\bdev\b"),
            Question("what's my favourite drink?", "green tea", "coffee"),
            Question("what food should I avoid?", r"\bnuts?\b"),
            Question("what's my wife's name?", "anjali"),
            Question("where did I grow up", "pune"),
            Question("do I have any pets?", "parrot|mango"),
            Question("what do I do on Thursdays?", "climb"),
            Question("remind me what book I'm reading", "middlemarch"),
            Question("how old am I?", "34"),
        ],
        ["what car do I have?", "which university did I go to?"],
    ),
    "owen": Person(
        [
            "Hello! I'm Owen.",
            "I live in Cardiff.",
            "I'm an electrician.",
            "I have a cat named Pickle.",
            "I'm allergic to penicillin.",
            "My favourite food is lasagne.",
        ],
        [
            "My daughter Erin is six.",
            "I support Liverpool.",
            "We've just moved to Bristol.",
            "I'm studying Japanese in the evenings.",
            "My favourite food is ramen now.",
            "I'm going to Iceland in June.",
        ],
        [
            Question("Do you remember my name?", "owen"),
            Question("Which city do I live in?", "bristol", "cardiff"),
            Question("What do I do for a living?", "electrician"),
            Question("What's my cat's name?", r"\bpickle\b"),
            Question("Do I have any allergies?", "penicillin"),
            Question("What is my favourite food?", "ramen", "lasagn"),
            Question("How old is my daughter?", r"\b(six|6)\b"),
            Question("Which team do I support?", "liverpool"),
            Question("What language am I studying?", "japanese"),
            Question("Where am I going in June?", "iceland"),
        ],
        ["When is my birthday?", "What is my wife called?"],
    ),
    "keiko": Person(
        [
            "call me Keiko",
            "I work at a bakery",
            "I use an iPhone",
            "my partner is called Sam",
            "I can't eat gluten",
        ],
        [
            "my flat is in Vancouver",
            "I quit the bakery, I start at the city library tomorrow",
            "I run every morning before breakfast",
            "my favourite band is Radiohead",
            "I switched to a Pixel yesterday",
            "I was born in 1991",
            "I'm scared of spiders",
        ],
        [
            Question("what's my name?", "keiko"),
            Question("where do I work?", "library", "bakery"),
            Question("what phone do I use?", "pixel", "iphone"),
            Question("who is my partner?", r"\bsam\b"),
            Question("what can't I eat?", "gluten"),
            Question("where do I live?", "vancouver"),
            Question("what exercise do I do?", r"\brun"),
            Question("what music do I like?", "radiohead"),
            Question("what year was I born?", "1991"),
            Question("what am I afraid of?", "spider"),
        ],
        ["what am I allergic to?", "what's my dog's name?"],
    ),
}


def chat(folder: str, lines: Sequence[str], weights: Sequence[str]) -> Iterator[tuple[str, float]]:
    """One run of the command. Yields each reply, without what is shown as recalled, and the seconds that it took."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FACTKEEP_")}
    with subprocess.Popen(
        [sys.executable, "-c", CHAT, *weights],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        cwd=folder,
        env=environment,
    ) as process:
        assert process.stdin and process.stdout
        read_to_prompt(process.stdout)
        for line in lines:
            start = time.perf_counter()
            process.stdin.write(f"{line}\n".encode())
            yield read_to_prompt(process.stdout).partition("  recalled ")[0].strip(), time.perf_counter() - start
        process.communicate()


def read_to_prompt(output: IO[bytes]) -> str:
    text = b""
    while not text.endswith(PROMPT):
        if not (more := output.read(4096)):
            raise SystemExit("The chat ended early.")
        text += more
    return text.removesuffix(PROMPT).decode()


def measure(name: str, weights: Sequence[str], *, show_replies: bool) -> None:
    person = PEOPLE[name]
    asked = [question.text for question in person.questions]
    replies: dict[str, str] = {}
    first_seconds: list[float] = []
    later_seconds: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".factkeep").mkdir()
        for lines in (person.first_run, person.second_run, asked + person.never_told):
            for line, (reply, seconds) in zip(lines, chat(folder, lines, weights), strict=True):
                replies[line] = reply
                (first_seconds if line == lines[0] else later_seconds).append(seconds)
                if show_replies:
                    print(f"  {line} -> {reply!r}", flush=True)
    right = [question for question in person.questions if question.accepts(replies[question.text])]
    admitted = sum(bool(re.search(DOES_NOT_KNOW, replies[text], re.I)) for text in person.never_told)
    print(
        f"{name}: {len(right)} of 10 right, {sum(bool(question.outdated) for question in right)} of 2 changes, "
        f"{admitted} of 2 unknowns admitted; median {median(later_seconds):.1f} s a reply, "
        f"{median(first_seconds):.1f} s for a run's first",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", nargs="+", choices=PEOPLE, default=["owen", "keiko"])
    parser.add_argument("--replies", action="store_true", help="print every reply")
    parser.add_argument("--repository", help="a Hugging Face model to try in place of the built-in one")
    parser.add_argument("--revision", default="main")
    options = parser.parse_args()
    weights = [options.repository, options.revision] if options.repository else []
    for name in options.people:
        measure(name, weights, show_replies=options.replies)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
