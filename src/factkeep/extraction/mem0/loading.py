"""Importing mem0 with nothing sent, downloaded or written to the home folder."""

import os
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_lock = threading.Lock()


def memory_class(folder: Path) -> Any:
    """mem0's `Memory`. Its telemetry goes off for the whole process: it has no narrower switch."""
    with _lock:
        # mem0 reads these once, as it is imported, and makes its folder there and then.
        quiet = {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder)}
        before = {name: os.environ[name] for name in quiet if name in os.environ}
        os.environ.update(quiet)
        try:
            main = import_module("mem0.memory.main")
        finally:
            for name in quiet:
                del os.environ[name]
            os.environ.update(before)
        # The app may have imported mem0 first.
        vars(import_module("mem0.memory.telemetry"))["MEM0_TELEMETRY"] = False
        # Where spaCy is installed, mem0 downloads this model unless it believes that loading has failed.
        if find_spec("en_core_web_sm") is None:
            vars(import_module("mem0.utils.spacy_models")).update(_load_failed_full=True, _load_failed_lemma=True)
        return main.Memory
