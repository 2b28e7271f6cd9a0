"""Corrupts a JSON or JSON Lines text at random."""

import json

_ODD = [
    None,
    True,
    0,
    -1,
    1,
    2,
    7,
    2**70,
    1.5,
    1e308,
    "",
    " ",
    "\x00",
    "\ud83d",
    "x" * 600,
    "../..",
    [],
    {},
    [[]],
    [None],
]
_ODD += ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "2025-01-01", "user", "note", "{", {"type": []}]


def damaged(text, chance):
    if chance.random() < 0.15:
        start = chance.randrange(len(text))
        return text[:start] + chance.choice(["", '"', "\\", "]", "{", ",", "\n"]) + text[start + chance.randrange(9) :]
    values = [json.loads(line) for line in text.split("\n") if line]
    for _ in range(chance.randint(1, 3)):
        places = list(_places(values))
        holder, key = chance.choice(places)
        other, other_key = chance.choice(places)
        if (roll := chance.random()) < 0.2 and len(places) > 1:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(other[other_key] if roll < 0.4 else chance.choice(_ODD)))
        if not values:
            break
    return "\n".join(map(json.dumps, values))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
