"""Small exports in each format, built from the few things that a test cares about."""

import io
import json
from pathlib import Path

from factkeep.interchange import export_to

MARCH = 1_741_082_400  # 2025-03-04 10:00 UTC
ROOT = "00000000-0000-4000-8000-000000000000"


def saved(data, name="conversations.json"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else json.dumps(data), encoding="utf-8")
    return path


def node(role, text, parent=None, at=MARCH, **message):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **message}}


def chatgpt(id, *texts, **fields):
    """A conversation with no branches, in which the user speaks first."""
    mapping = {
        f"n{i}": node("assistant" if i % 2 else "user", text, f"n{i - 1}" if i else None, MARCH + 60 * i)
        for i, text in enumerate(texts)
    }
    return {
        "id": id,
        "title": id,
        "create_time": MARCH,
        "mapping": mapping,
        "current_node": f"n{len(texts) - 1}",
    } | fields


def turn(uuid, sender, text, minute=0, /, **fields):
    content = [{"type": "text", "text": text}]
    return {"uuid": uuid, "sender": sender, "content": content, "created_at": f"2025-09-12T14:{minute:02}:00Z"} | fields


def claude(uuid, *messages, **fields):
    return {"uuid": uuid, "name": "", "chat_messages": list(messages)} | fields


def row(id, text, user="ana", at="2025-01-01T00:00:00Z", **fields):
    return {"id": id, "memory": text, "user_id": user, "created_at": at, "metadata": None} | fields


def letta(human="Keeps goats."):
    def message(role, text, minute, **fields):
        return {
            "role": role,
            "content": [{"type": "text", "text": text}],
            "created_at": f"2026-02-03T09:0{minute}:00Z",
        } | fields

    send = {"function": {"name": "send_message", "arguments": json.dumps({"message": "Goats are fine company."})}}
    messages = [
        message("system", "You are an agent.", 0),
        message("user", json.dumps({"type": "heartbeat", "reason": "timer"}), 1),
        message("user", json.dumps({"type": "user_message", "message": "I milk the goats at dawn."}), 2),
        message("assistant", "She sounds tired.", 3, tool_calls=[send]),
        message("tool", "OK", 4),
        message("user", "<system-reminder>Battery low</system-reminder>\nMy barn is red.", 5),
    ]
    return {
        "agents": [
            {"name": "farmhand", "agent_type": "memgpt_agent", "block_ids": ["b0", "b1"], "messages": messages},
            {"agent_type": "sleeptime_agent", "block_ids": ["b2"], "messages": [message("user", "Tidy up.", 6)]},
        ],
        "blocks": [
            {"id": "b2", "label": "human", "value": "The helper's copy."},
            {"id": "b0", "label": "human", "value": human, "limit": 9000},
            {"id": "b1", "label": "/system/persona/tone", "value": "Blunt.", "read_only": True},
        ],
        "tools": [{"source_code": "def milk(): ..."}],
        "created_at": "2026-02-04T00:00:00Z",
    }


def entity(name, *observations, **fields):
    return json.dumps({"type": "entity", "name": name, "observations": observations, **fields}, ensure_ascii=False)


def exported(memory, user_id="ana", format=None):
    text = io.StringIO()
    export_to(memory, text, user_id=user_id, format=format)
    return text.getvalue()


def records(memory, type, user_id="ana"):
    return [record for record in map(json.loads, exported(memory, user_id).splitlines()) if record.get("type") == type]


def said(memory, user_id="ana"):
    return [(record["origin"], record["text"]) for record in records(memory, "message", user_id)]


def facts(memory, user_id="ana", **options):
    return [fact.text for fact in memory.facts(user_id=user_id, **options)]


def skipped(report):
    return {why: skips.count for why, skips in report.skipped.items()}
