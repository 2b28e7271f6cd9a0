"""Shorthand for running an agent and reading its prompts."""

from langgraph.types import interrupt


def at(thread_id, user_id="ana", **ids):
    return {"configurable": {"thread_id": thread_id, "user_id": user_id, **ids}}


def last_prompt(model):
    return "\n".join(message.text for message in model.prompts[-1])


def said(memory, thread_id):
    with memory.ledger.read("ana") as reader:
        return [(message.origin, message.text) for message in reader.thread(thread_id, since=0, limit=None)]


def texts(state):
    return [message.text for message in state["messages"]]


def ask_first() -> str:
    """Waits for a person."""
    return interrupt("Go on?")
