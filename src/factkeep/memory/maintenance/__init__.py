"""Jobs on the data as a whole. Each opens it itself, and all but `restore` and `rekey` work beside a running app."""

from factkeep.memory.maintenance.archives import backup, restore
from factkeep.memory.maintenance.embedders import reindex
from factkeep.memory.maintenance.keys import rekey
from factkeep.memory.maintenance.moves import migrate

__all__ = ["backup", "migrate", "reindex", "rekey", "restore"]
