"""Measures answer accuracy: python -m benchmarks.answers DATA --model provider:model

DATA is a folder with LoCoMo and LongMemEval in it. Each history goes through `Memory.add`. The model answers each
question from `Memory.context` alone, and a judge compares that with the published answer.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from benchmarks import models
from benchmarks.datasets import History, Question, load
from benchmarks.feeding import feed
from factkeep import Memory
from factkeep.language.text import terms
from factkeep.recall.context import CONTEXT_TOKENS

_ANSWER = """\
Answer the question from the memories, in as few words as will do. Work out dates from the dates of the memories. \
If they do not hold the answer, say that you do not know.

Today is {today:%A %Y-%m-%d}.

{memories}"""
_JUDGE = """\
Question: {question}
Reference: {reference}
Response: {response}

Does the response give the reference's answer in full, in any wording, and not contradict it? If the reference \
describes a preference, does the response follow it? Reply with one word: yes or no."""


class Result(NamedTuple):
    kind: str
    correct: bool
    f1: float
    tokens: int


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help=models.HELP)
    parser.add_argument("--judge", help="default: the same model")
    parser.add_argument("--extractor", choices=["llm", "mem0", "verbatim"], help="default: llm; verbatim for local")
    parser.add_argument("--sets", nargs="+", choices=["locomo", "longmemeval"], default=["locomo", "longmemeval"])
    parser.add_argument("--histories", type=int, help="a seeded sample of each set")
    parser.add_argument("--questions", type=int, help="a seeded sample of each history's")
    parser.add_argument("--max-tokens", type=int, default=CONTEXT_TOKENS, help="of context for each question")
    options = parser.parse_args(arguments)

    model, judge = models.named_model(options.model), models.named_model(options.judge or options.model)
    extractor = options.extractor or ("verbatim" if options.model == "local" else "llm")
    for name in options.sets:
        results: list[Result] = []
        with TemporaryDirectory() as folder, Memory(folder, model=model, extractor=extractor) as memory:
            for history in _sample(load(options.data, name), options.histories):
                feed(memory, [history])
                asked = replace(history, questions=_sample(history.questions, options.questions))
                results += _results(memory, asked, model, judge, options.max_tokens)
            status = memory.status()
        print(f"{name}: {extractor} made {status.calls:,} calls with {status.input_tokens:,} prompt tokens")
        _show(results)


def _results(
    memory: Memory, history: History, model: BaseChatModel, judge: BaseChatModel, max_tokens: int
) -> Iterator[Result]:
    for question in history.questions:
        now = question.now or history.sessions[-1].at
        context = memory.context(question.text, user_id=history.user_id, now=now, max_tokens=max_tokens)
        system = _ANSWER.format(today=now, memories=context.text)
        response = model.invoke([("system", system), ("user", question.text)]).text
        yield Result(
            question.kind, _accepted(judge, question, response), _f1(response, question.answer), context.tokens
        )


def _accepted(judge: BaseChatModel, question: Question, response: str) -> bool:
    verdict = judge.invoke(_JUDGE.format(question=question.text, reference=question.answer, response=response))
    return bool(re.match(r"\W*yes\b", verdict.text, re.IGNORECASE))


def _f1(response: str, reference: str) -> float:
    """The overlap of stemmed words, as a check on the judge."""
    given, wanted = Counter(terms(response)), Counter(terms(reference))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


def _sample(items: list, limit: int | None) -> list:
    return random.Random(0).sample(items, limit) if limit and limit < len(items) else items


def _show(results: Sequence[Result]) -> None:
    groups = defaultdict(list)
    for result in sorted(results):
        groups[result.kind].append(result)
    print(f"  {'':28}questions  accuracy  word F1  context tokens")
    for kind, group in {**groups, "all": results}.items():
        accuracy, f1, tokens = (mean(column) for column in list(zip(*group, strict=True))[1:])
        print(f"  {kind:28}{len(group):9}{accuracy:10.3f}{f1:9.3f}{tokens:16.0f}", flush=True)


if __name__ == "__main__":
    main()
