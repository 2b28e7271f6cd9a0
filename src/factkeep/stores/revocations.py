"""Compares a backup's ledger with the one that it is to replace, so that a restore reopens nothing that was closed.

Nothing records an erasure, so an erased user is one whom the backup has and the ledger lacks. That holds only if the
ledger is a later state of the backup's own. To tell, each restore gives its ledger a new random `application_id`,
which backups copy. None of this needs the encryption key.
"""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from factkeep.domain.items import Consent
from factkeep.stores.ledger import Ledger, rows
from factkeep.stores.ledger.schema import owners

_SAME_SALT = "SELECT 1 FROM main.factkeep_state JOIN live.factkeep_state USING (salt)"
_BACKUP_IS_AHEAD = """SELECT 1 FROM main.factkeep_owners old JOIN live.factkeep_owners new USING (key)
    WHERE old.version > new.version OR old.size > new.size"""
# A user who came back after an erasure has a new key.
_ABSENT = """SELECT old.key, new.consent FROM main.factkeep_owners old LEFT JOIN live.factkeep_owners new USING (digest)
    WHERE old.kind = 'user' AND old.key NOT IN (SELECT key FROM live.factkeep_owners)"""
# An API key's name ends in a number from its owner's counter, so one beyond the ledger's count is only newer.
_REVOKE_KEYS = """DELETE FROM main.factkeep_bookmarks AS old WHERE name GLOB 'key:*'
    AND (owner, name) NOT IN (SELECT owner, name FROM live.factkeep_bookmarks)
    AND CAST(substr(name, instr(name, '-k') + 2) AS INTEGER) <= (
        SELECT size FROM live.factkeep_owners WHERE key = old.owner)"""
_REVOKE_GRANTS = """UPDATE main.factkeep_grants SET access = NULL
    WHERE (owner, member) IN (SELECT owner, member FROM live.factkeep_grants WHERE access IS NULL)"""
_UNPUBLISH = """DELETE FROM main.factkeep_grants WHERE member = 0 AND owner IN (SELECT key FROM live.factkeep_owners)
    AND owner NOT IN (SELECT owner FROM live.factkeep_grants WHERE member = 0)"""


class AbsentUsers(NamedTuple):
    """The users whom a backup has, and the ledger lacks."""

    consents: dict[int, Consent | None]
    """By their owner key in the backup, the consent policy that the ledger has under their id, if it has one."""
    were_erased: bool
    """False if they may only be newer than the ledger."""


def carry_over(copy: Path, live: Path) -> AbsentUsers | None:
    """Revokes in `copy` the API keys and grants that `live` has revoked. Returns None if `live` cannot be read."""
    try:
        with closing(sqlite3.connect(copy)) as connection, connection:
            connection.execute("ATTACH ? AS live", [str(live)])
            old, new = (connection.execute(f"PRAGMA {name}.application_id").fetchone() for name in ("main", "live"))
            is_ahead = connection.execute(_BACKUP_IS_AHEAD).fetchall()
            is_earlier = bool(old == new and connection.execute(_SAME_SALT).fetchall() and not is_ahead)
            absent = AbsentUsers(dict(connection.execute(_ABSENT)), is_earlier)
            for statement in (_REVOKE_KEYS, *(() if is_ahead else (_REVOKE_GRANTS, _UNPUBLISH))):
                connection.execute(statement)
            return absent
    except sqlite3.DatabaseError:
        return None


def mark_restored(copy: Path) -> None:
    with closing(sqlite3.connect(copy)) as connection:
        connection.execute(f"PRAGMA application_id = {1 + secrets.randbelow(2**31 - 1)}")


def user_ids(ledger: Ledger, absent: AbsentUsers) -> dict[str, Consent | None]:
    """`absent.consents` by user id. `ledger` is the backup's."""
    with ledger.db.read() as connection:
        found = connection.execute(select(owners.c.key, owners.c.name)).all()
    return {rows.decode_json(name, ledger.codec): absent.consents[key] for key, name in found if key in absent.consents}
