"""Seals the checkpoints that were saved before there was a key, into the form that `Checkpointer.put` gives.

It works on the stored bytes, since loading a state would flatten objects whose classes only the app can import.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from factkeep.stores.checkpointers.sealing import SEALED, Cipher, Sealer

_PLAIN = "type NOT LIKE '%+factkeep' AND type != 'empty'"
_SUFFIX = "+factkeep"


def seal_sqlite(path: Path, codec: Cipher) -> None:
    sealer = Sealer(codec)
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        connection.create_function("seal", 1, lambda data: codec.seal(data or b""))
        connection.create_function(
            "seal_metadata", 1, lambda data: json.dumps(sealer.seal_metadata(json.loads(data or "{}"))).encode()
        )
        connection.executescript(f"""
            BEGIN IMMEDIATE;
            UPDATE checkpoints SET type = type || '{_SUFFIX}', checkpoint = seal(checkpoint),
                metadata = seal_metadata(metadata) WHERE {_PLAIN};
            UPDATE writes SET type = type || '{_SUFFIX}', value = seal(value) WHERE {_PLAIN};
            COMMIT;
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE);
        """)


def seal_postgres(connection: Connection, codec: Cipher) -> None:
    """`connection` is in a transaction."""
    sealer = Sealer(codec)
    driver: Any = connection.connection.driver_connection
    for table in ("checkpoint_blobs", "checkpoint_writes"):
        with driver.cursor("plain") as rows:
            for row, blob in rows.execute(f"SELECT ctid, blob FROM {table} WHERE {_PLAIN}"):
                change = f"UPDATE {table} SET type = type || '{_SUFFIX}', blob = %s WHERE ctid = %s"
                driver.execute(change, [codec.seal(blob or b""), row])
    with driver.cursor("plain") as rows:
        plain = f"SELECT ctid, checkpoint, metadata FROM checkpoints WHERE NOT metadata ? '{SEALED}'"
        for row, checkpoint, metadata in rows.execute(plain):
            inline = checkpoint.get("channel_values", {})
            # True only notes that a blob holds the value.
            inline |= sealer.seal_values({name: value for name, value in inline.items() if value is not True})
            change = "UPDATE checkpoints SET checkpoint = %s, metadata = %s WHERE ctid = %s"
            driver.execute(change, [json.dumps(checkpoint), json.dumps(sealer.seal_metadata(metadata)), row])
