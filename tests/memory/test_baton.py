from concurrent.futures import ThreadPoolExecutor

import pytest

from factkeep.memory import baton
from factkeep.memory.baton import Baton


def step(shared):
    with shared.held():
        return "done"


def test_a_step_waits_for_the_one_that_has_the_baton(monkeypatch):
    monkeypatch.setattr(baton, "_PATIENCE_SECONDS", 600)
    shared = Baton(wanted=True)

    with ThreadPoolExecutor() as pool:
        with shared.held():
            waiting = pool.submit(step, shared)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        assert waiting.result(60) == "done"


@pytest.mark.parametrize("wanted", [True, False])
def test_no_step_waits_long_behind_one_that_is_stuck(wanted):
    shared = Baton(wanted=wanted)

    with ThreadPoolExecutor() as pool, shared.held():
        assert pool.submit(step, shared).result(60) == "done"
