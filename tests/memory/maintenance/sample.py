"""Data with a bit of everything in it, and all that can be read back of it."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from factkeep.graph.store import MemoryStore

USERS = ("ana", "ben")
KEY = "a" * 43
THREAD = {"configurable": {"thread_id": "t1"}}


@dataclass
class Order:
    dish: str


class State(TypedDict, total=False):
    said: Annotated[list, operator.add]
    log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log), snapshot_frequency=2)]
    mood: str
    order: Order


def conversation(memory):
    """A graph that keeps awkward state, and stops for an answer when told to ask."""

    def reply(state):
        answer = interrupt("sure?") if state["said"][-1] == "ask" else "ok"
        return {"said": [answer], "log": [len(state["said"])], "mood": state["said"][-1], "order": Order("soup")}

    graph = StateGraph(State).add_node(reply).add_edge(START, "reply")
    return graph.compile(checkpointer=memory.checkpointer)


def fill(memory):
    for user in USERS:
        memory.add(f"I keep bees, says {user}", user_id=user, thread_id="chat")
        fact = memory.remember("My desk is on floor 2", user_id=user, metadata={"topic": "work"})
        memory.update(fact.id, "My desk is on floor 5", user_id=user)
        memory.forget(memory.remember("My locker is 417", user_id=user).id, user_id=user)
    memory.flush()
    memory.add("I play the oboe", user_id="ana")
    MemoryStore(memory).put(("apps", "notes"), "first", {"title": "Orchids"})
    graph = conversation(memory)
    for said in ("tea\x00time", "two", "three", "ask"):
        graph.invoke({"said": [said]}, THREAD)


def contents(memory):
    return {
        "facts": [memory.history(fact.id, user_id=user) for user in USERS for fact in memory.facts(user_id=user)],
        "found": [memory.search("who keeps bees?", user_id=user, limit=1)[0].id for user in USERS],
        "status": memory.status(),
        "documents": [item.dict() for item in MemoryStore(memory).search(("apps",))],
        "thread": [
            (state.values, state.next, state.interrupts, state.metadata, state.parent_config)
            for state in conversation(memory).get_state_history(THREAD)
        ],
    }


def facts(memory, user="ana"):
    return {fact.text for fact in memory.facts(user_id=user)}


def closest(memory, text, user="ana"):
    """The text that the index puts first, which no keyword has a say in."""
    [key] = memory.indexer.nearest(memory.ledger.owner(user), memory.embedder.query(text), 1)
    with memory.ledger.read(user) as read:
        return read.items([key])[key].text


def once(step, action):
    """A progress callback that acts the first time `step` reports."""
    pending = [action]
    return lambda name, done, total: pending.pop()() if name == step and pending else None


def interrupted():
    raise KeyboardInterrupt
