"""Loads LoCoMo, LongMemEval, Memora, BEAM and PrefEval, as their publishers ship them, into one shape.

Nothing that gives an answer away reaches a session: ids are made from positions, and labels are kept beside
the messages. A file may be plain JSON or compressed with xz.
"""

import json
import lzma
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

_TASTES_A_TOPIC = 5


class Observation(NamedTuple):
    """A fact that a strong LLM drew from some messages."""

    text: str
    source_ids: tuple[str, ...]


@dataclass(frozen=True)
class Session:
    """One conversation: the arguments of one call to `Memory.add`, and its labels."""

    id: str
    at: datetime
    messages: list[dict[str, str]]
    """Each has `role`, `content` and `id`, and in LoCoMo `name`."""
    observations: tuple[Observation, ...] = ()
    """LoCoMo only."""
    kind: str | None = None
    """Memora only: "preference", "activity", "goal" or "no_memory"."""
    operation: str | None = None
    """Memora only: "add", "update", "delete", or None if nothing here is worth keeping."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Memora only: what the operation does."""
    worth_keeping: tuple[str, ...] = ()
    """Memora only: the ids of the user's messages that state it."""


@dataclass(frozen=True)
class Question:
    text: str
    kind: str
    evidence: frozenset[str]
    """The ids of the messages that hold the answer. Never empty."""
    answer: str = ""
    now: datetime | None = None
    outdated: tuple[str, ...] = ()
    """Memora only: what was once an answer and no longer is."""


@dataclass(frozen=True)
class History:
    """All that one user said, oldest first, and the questions about it."""

    user_id: str
    sessions: list[Session]
    questions: list[Question]

    @property
    def messages(self) -> list[dict[str, str]]:
        return [message for session in self.sessions for message in session.messages]


def load_locomo(path: Path) -> list[History]:
    """Categories 1 to 4. Both speakers are users with a name, and a photo's caption follows the text."""
    return [_locomo_history(sample) for sample in _read(path)]


def _locomo_history(sample: dict[str, Any]) -> History:
    talk, sessions = sample["conversation"], []
    for name in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        messages = [
            {
                "role": "user",
                "name": turn["speaker"],
                "id": turn["dia_id"],
                "content": f"{turn['text']} {turn.get('blip_caption') or ''}".strip(),
            }
            for turn in talk[name]
        ]
        seen = sample["observation"].get(f"{name}_observation", {}).values()
        facts = tuple(Observation(text, _locomo_ids(ids)) for facts in seen for text, ids in facts)
        at = datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        sessions.append(Session(name, at, messages, observations=facts))
    known = {message["id"] for session in sessions for message in session.messages}
    kinds = {1: "multi-hop", 2: "temporal", 3: "inferred", 4: "single-hop"}
    questions = [
        Question(qa["question"], kinds[qa["category"]], evidence, str(qa["answer"]))
        for qa in sample["qa"]
        if qa["category"] in kinds and (evidence := frozenset(known.intersection(_locomo_ids(qa["evidence"]))))
    ]
    return History(sample["sample_id"], sorted(sessions, key=lambda session: session.at), questions)


def _locomo_ids(cited: object) -> tuple[str, ...]:
    # A few labels hold several ids in one string.
    return tuple(re.findall(r"D\d+:\d+", str(cited)))


def load_longmemeval(path: Path) -> list[History]:
    """One history for each question that has an answer in it."""
    histories = (_longmemeval_history(q) for q in _read(path) if not q["question_id"].endswith("_abs"))
    return [history for history in histories if history.questions]


def _longmemeval_history(sample: dict[str, Any]) -> History:
    def moment(text: str) -> datetime:
        return datetime.strptime(text, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC)

    dated = zip(map(moment, sample["haystack_dates"]), sample["haystack_sessions"], strict=True)
    sessions, evidence = [], set()
    for number, (at, turns) in enumerate(sorted(dated, key=lambda pair: pair[0])):
        spoken = {f"s{number}:{n}": turn for n, turn in enumerate(turns) if turn["content"].strip()}
        evidence |= {id for id, turn in spoken.items() if turn.get("has_answer")}
        messages = [{"role": turn["role"], "content": turn["content"], "id": id} for id, turn in spoken.items()]
        if messages:
            sessions.append(Session(f"s{number}", at, messages))
    question = Question(
        sample["question"],
        sample["question_type"],
        frozenset(evidence),
        str(sample["answer"]),
        moment(sample["question_date"]),
    )
    return History(sample["question_id"], sessions, [question] if evidence else [])


def load_memora(path: Path) -> list[History]:
    """The `recommending` questions. A taste's evidence is the first message that states it."""
    return [_memora_history(persona) for persona in _read(path)]


def _memora_history(persona: dict[str, Any]) -> History:
    sessions = [_memora_session(session) for session in persona["sessions"]]
    stated = {session.id: session.worth_keeping[0] for session in sessions if session.worth_keeping}
    questions = []
    for asked in persona["questions"]["recommending"]:
        cited = (f"s{number}" for number in _values(asked["memory_evidence"], "session_id"))
        if evidence := frozenset(stated[id] for id in cited if id in stated):
            now = datetime.fromisoformat(f"{asked['question_date']}T23:59Z")
            answer = "; ".join(_values(asked["memory_evidence"], "item"))
            outdated = tuple(_values(asked.get("forgetting_evidence"), "value"))
            questions.append(Question(asked["question"], "recommending", evidence, answer, now, outdated))
    return History(persona["persona"], sessions, questions)


def _memora_session(session: dict[str, Any]) -> Session:
    id = f"s{session['session_id']}"
    turns = {f"{id}:{n}": turn for n, turn in enumerate(session["conversation"]) if turn["message"].strip()}
    users = [key for key, turn in turns.items() if turn["speaker"].startswith("user")]
    return Session(
        id,
        datetime.fromisoformat(f"{session['date']}T12:00Z"),
        [
            {"role": "user" if key in users else "assistant", "content": turn["message"], "id": key}
            for key, turn in turns.items()
        ],
        kind=session["session_type"],
        operation=session["operation"],
        details=session.get("operation_details") or {},
        worth_keeping=tuple(key for key in users if turns[key].get("share_memory")),
    )


def load_beam(path: Path) -> list[History]:
    """A batch is a thread. Questions with no evidence, which test abstention, are left out."""
    return [_beam_history(number, sample) for number, sample in enumerate(_read(path))]


def _beam_history(number: int, sample: dict[str, Any]) -> History:
    sessions = []
    for batch in sample["chat"]:
        turns = [message for turn in batch["turns"] for message in turn]
        anchor = next(filter(None, (part.get("time_anchor") for part in (batch, *turns))))
        texts = ((turn, turn["content"].partition("->->")[0].strip()) for turn in turns)
        messages = [{"role": turn["role"], "content": text, "id": str(turn["id"])} for turn, text in texts if text]
        at = datetime.strptime(anchor, "%B-%d-%Y").replace(hour=12, tzinfo=UTC)
        sessions.append(Session(f"b{batch['batch_number']}", at, messages))
    known, now = {m["id"] for session in sessions for m in session.messages}, max(s.at for s in sessions) + timedelta(1)
    questions = [
        Question(one["question"], kind, evidence, str(one.get("answer", "")), now)
        for kind, asked in sample["questions"].items()
        for one in asked
        if (evidence := frozenset(known.intersection(re.findall(r"\d+", str(_leaves(one.get("source_chat_ids")))))))
    ]
    return History(f"beam{number}", sessions, questions)


def _leaves(tree: object) -> object:
    return list(tree.values()) if isinstance(tree, dict) else tree


def load_prefeval(path: Path) -> list[History]:
    """Each user has the next five tastes of every topic, one a day. Every other one is shown by a choice."""
    topics = list(_read(path).values())
    starts = range(0, max(map(len, topics)), _TASTES_A_TOPIC)
    users = ([item for topic in topics for item in topic[start : start + _TASTES_A_TOPIC]] for start in starts)
    return [_prefeval_history(number, tastes) for number, tastes in enumerate(users)]


def _prefeval_history(number: int, tastes: list[dict[str, Any]]) -> History:
    start, sessions, questions = datetime(2025, 1, 1, 12, tzinfo=UTC), [], []
    for day, taste in enumerate(tastes):
        said = list(taste["conversation"].values()) if day % 2 else [taste["preference"]]
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": t, "id": f"{day}:{n}"} for n, t in enumerate(said)
        ]
        sessions.append(Session(f"s{day}", start + timedelta(day), messages))
        evidence, kind = frozenset([f"{day}:{2 * (day % 2)}"]), ("stated", "chosen")[day % 2]
        questions.append(
            Question(taste["question"], kind, evidence, taste["preference"], start + timedelta(len(tastes)))
        )
    return History(f"prefeval{number}", sessions, questions)


def _values(tree: object, key: str) -> Iterator[Any]:
    """Every value under `key`, at any depth."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _values(branch, key)


def _read(path: Path) -> Any:
    return json.loads(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())


LOADERS: Mapping[str, Callable[[Path], list[History]]] = {
    "locomo": load_locomo,
    "longmemeval": load_longmemeval,
    "memora": load_memora,
    "beam": load_beam,
    "prefeval": load_prefeval,
}


def load(folder: Path, name: str) -> list[History]:
    """The set called `name`, from the file in `folder` whose name starts with it."""
    found = sorted(folder.glob(f"{name}*.json*"))
    if not found:
        raise FileNotFoundError(f"No {name}*.json or {name}*.json.xz in {folder}. Download the set into it.")
    return LOADERS[name](found[0])


@dataclass(frozen=True)
class Everyday:
    """Model-labelled chat messages that come with the project."""

    history: History
    """One person's statements, each in a session of its own, and messages that need one of them."""
    needs_nothing: list[str]


def load_everyday(*, held_out: bool) -> Everyday:
    """The half of the messages that fitting may see, or the other half. Both have all the statements."""
    data = tomllib.loads(Path(__file__).with_name("everyday.toml").read_text(encoding="utf-8"))
    start = datetime(2025, 1, 1, 12, tzinfo=UTC)
    sessions, questions = [], []
    for number, (statement, *needing) in enumerate(data["needs_memory"]):
        id = f"s{number}"
        sessions.append(Session(id, start + timedelta(number), [{"role": "user", "content": statement, "id": id}]))
        if number % 2 == held_out:
            questions += [Question(text, "everyday", frozenset([id])) for text in needing]
    return Everyday(History("everyday", sessions, questions), data["needs_nothing"][held_out::2])
