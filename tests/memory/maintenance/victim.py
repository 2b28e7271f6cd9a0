"""The process that the kill tests kill."""

import os
from importlib import import_module

from factkeep.memory.maintenance import migrate, reindex
from factkeep.testing import HashEmbeddings


def work(ready, settings, job, options):
    # Imports come before the signal, so that the kill lands in the job itself.
    if settings.store == "lancedb" or options.get("store") == "lancedb":
        import_module("lancedb")
    ready.send(True)
    if job == "reindex":
        reindex(settings, HashEmbeddings(seed=options["seed"]))
    else:
        migrate(settings, **options)
    os._exit(0)
