"""A user who talks to the graph on chosen days, with a scripted model as the extractor."""

import json
import re
import time
from datetime import datetime
from uuid import uuid4

from factkeep import build_graph
from factkeep.testing import ScriptedChatModel

USER = "ana"


def add(text, quote, **details):
    return {"action": "add", "text": text, "quotes": [quote], **details}


def update(target, text, quote, **details):
    """`target` is the text of a known fact."""
    return {"action": "update", "target": target, "text": text, "quotes": [quote], **details}


def retire(target, quote, **details):
    return {"action": "retire", "target": target, "quotes": [quote], **details}


class Talk:
    def __init__(self, make_memory, monkeypatch, *, scripted=True, **options):
        self._monkeypatch = monkeypatch
        self._answers = [[]]
        self._reply = "OK."
        self.extractor = ScriptedChatModel(self._extract)
        self.agent = ScriptedChatModel(lambda _: self._reply)
        self.memory = make_memory(model=self.extractor if scripted else None, workers=0, **options)
        self.graph = build_graph(self.agent, memory=self.memory)

    def on(self, day):
        """Sets the ledger's clock, which never runs backwards, to nine that morning."""
        offset = int(datetime.fromisoformat(f"{day}T09:00Z").timestamp() * 1e9) - int(time.time() * 1e9)
        self._monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9) + offset)
        return self

    def answers(self, *replies):
        """The entries of the extractor's next replies. The last is repeated."""
        self._answers = list(replies)

    def say(self, text, *entries, reply="OK.", flush=True, **ids):
        """One turn, in a new thread unless one is named. The extractor answers with `entries`."""
        self.answers(entries)
        self._reply = reply
        self.graph.invoke({"messages": text}, {"configurable": {"thread_id": uuid4().hex, "user_id": USER, **ids}})
        if flush:
            self.memory.flush()

    def load(self, text, *entries, day):
        """Imports an old message."""
        self.answers(entries)
        self.memory.add(text, user_id=USER, thread_id=uuid4().hex, at=f"{day}T09:00Z")
        self.memory.flush()

    def recalled(self, question, **ids):
        """All that the agent's model is told beside the question."""
        self.say(question, **ids)
        return "\n".join(message.text for message in self.agent.prompts[-1]).replace(question, "")

    def facts(self, **options):
        return [fact.text for fact in self.memory.facts(user_id=USER, **options)]

    def _extract(self, prompt):
        handles = {
            json.loads(text): handle for handle, text in re.findall(r'^(F\d+) .*?(".*")$', prompt[-1].text, re.M)
        }
        answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        entries = [{**e, "target": handles.get(e["target"], e["target"])} if "target" in e else e for e in answer]
        return json.dumps({"facts": entries})
