"""Extractors that propose exactly what a test says, so that validation and the worker are tested on their own."""

import threading

from factkeep import Extraction, Proposal, Quote


class Proposing:
    """Proposes whatever `rule(batch)` returns."""

    name = "proposing"

    def __init__(self, rule=lambda batch: []):
        self.rule = rule
        self.batches = []

    def extract(self, batch):
        self.batches.append(batch)
        return Extraction(self.rule(batch), calls=1)


def every_statement(batch):
    return [Proposal("add", m.visible, (Quote(m.key),)) for m in batch.messages if m.origin == "user"]


def adding(text, quote=None, **details):
    """A rule that adds one fact, quoting the batch's last user message."""
    return lambda batch: [Proposal("add", text, (_quote(batch, quote),), **details)]


def changing(action, old, text="", quote=None, **details):
    """A rule that updates or retires the stored fact whose text is `old`."""

    def rule(batch):
        target = next(fact.id for fact in batch.related(old, 20) if fact.text == old)
        return [Proposal(action, text, (_quote(batch, quote),), target, **details)]

    return rule


def _quote(batch, text):
    return Quote([message.key for message in batch.messages if message.origin == "user"][-1], text)


class Blocked:
    """Wraps a rule so that a test can act while the extractor is in the middle of it."""

    def __init__(self, rule):
        self._rule = rule
        self.entered = threading.Event()
        self.released = threading.Event()

    def __call__(self, batch):
        proposals = self._rule(batch)
        self.entered.set()
        assert self.released.wait(60)
        return proposals
