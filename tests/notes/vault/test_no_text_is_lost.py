"""Kills and an editor's saves, at each step of a write."""

import os
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factkeep.notes.vault.merging import replay
from tests.notes.vault.user_folder import ANA

_CALLS = ("rename", "replace", "link", "unlink", "fsync", "rmdir", "utime")


class Killed(BaseException):
    pass


@pytest.fixture
def at_step(monkeypatch):
    """Runs an action just before the nth call that changes the disk, and says whether there was one."""

    def arrange(number, action, *, every_later=False):
        calls, reached = count(), []

        def wrapped(real):
            def call(*arguments, **options):
                if (step := next(calls)) == number or (every_later and step > number):
                    reached.append(True)
                    action()
                return real(*arguments, **options)

            return call

        for name in _CALLS:
            monkeypatch.setattr(os, name, wrapped(originals[name]))
        return reached

    originals = {name: getattr(os, name) for name in _CALLS}
    return arrange


def test_a_kill_at_any_step_loses_nothing_and_commits_once(vault, desk, at_step):
    def kill():
        raise Killed

    vault.write("Areas/Log", "Start\n", **ANA)
    for step in count():
        desk.save("Areas/Log.md", f"hand {step}.\n" + desk.read("Areas/Log.md"))
        vault.status(**ANA)
        # A dead process cleans nothing up, so every later call fails too.
        reached = at_step(step, kill, every_later=True)
        with suppress(Killed):
            vault.edit("Log", "", f"agent {step}.", reason=f"Step {step}", **ANA)
        at_step(-1, kill)
        assert not vault.status(**ANA).problems
        if f"agent {step}." not in vault.read("Log", **ANA).text:
            vault.edit("Log", "", f"agent {step}.", reason=f"Step {step}", **ANA)
        lines = [*(f"hand {n}." for n in range(step, -1, -1)), "Start", *(f"agent {n}." for n in range(step + 1))]
        assert desk.read("Areas/Log.md").splitlines() == lines
        if not reached:
            break
    assert step > 8
    assert len(desk.files()) == 3
    assert desk.subjects()[: step + 1] == [f"Step {n}" for n in range(step, -1, -1)]
    assert desk.git("diff", "--cached") == ""


@pytest.mark.parametrize("way", ["in place", "by renaming", "through a file that it holds open"])
def test_an_editor_saving_at_any_step_loses_nothing(vault, desk, at_step, way):
    rename = os.replace
    for step in range(8):
        file = desk.root / vault.write(f"Areas/{step}", "Start\n", **ANA).path
        with file.open("a") as held:

            def save(file: Path = file, held=held):
                if way == "in place":
                    with file.open("a") as opened:
                        opened.write("By hand\n")
                elif way == "by renaming":
                    rename(desk.save(".draft", (file.read_text() if file.exists() else "") + "By hand\n"), file)
                else:
                    print("By hand", file=held, flush=True)

            assert at_step(step, save) == []
            vault.edit(f"Areas/{step}", "", "By the agent", **ANA)
            at_step(-1, save)
        vault.status(**ANA)
        kept = b"".join(data for path, data in desk.files().items() if path.startswith(f"Areas/{step}"))
        assert all(text in kept for text in (b"Start", b"By hand", b"By the agent")), step


def test_agents_and_an_editor_at_once_lose_nothing(vault, desk):
    def by_agent(name):
        for number in range(10):
            vault.edit("Areas/Log", "", f"{name} {number}.", **ANA)

    file = desk.root / vault.write("Areas/Log", "Start", **ANA).path
    agents = [threading.Thread(target=by_agent, args=(name,)) for name in "ab"]
    for agent in agents:
        agent.start()
    for number in range(30):
        with file.open("a") as opened:
            opened.write(f"hand {number}.\n")
        agents[0].join(0.02)
    for agent in agents:
        agent.join()
    vault.status(**ANA)
    lines = set(b"".join(desk.files().values()).decode().splitlines())
    assert {f"{name} {n}." for name in "ab" for n in range(10)} | {f"hand {n}." for n in range(30)} <= lines


def test_a_change_that_is_there_already_is_not_made_twice():
    assert replay("a\n", "a\nagent\n", "a\nhand\nagent\nhand 2\n") == ("a\nhand\nagent\nhand 2\n", True)


_TEXTS = st.lists(st.sampled_from("abcdefgh "), max_size=8).map(lambda lines: "".join(f"{line}\n" for line in lines))


@settings(max_examples=300)
@given(_TEXTS, _TEXTS, _TEXTS)
def test_a_merge_keeps_every_line_that_either_side_wrote(before, ours, theirs):
    old, mine, other = (set(text.splitlines()) for text in (before, ours, theirs))
    merged = set(replay(before, ours, theirs).text.splitlines())
    assert (mine | other) - old <= merged <= mine | other
    assert replay(before, ours, before) == (ours, True)
    assert replay(before, before, theirs).text == theirs
