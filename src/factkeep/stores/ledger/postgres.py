"""The ledger's database in Postgres, reached directly or through a pooler such as PgBouncer."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, NullPool, Table, create_engine, event, make_url
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError, DBAPIError

from factkeep.domain.errors import ConfigurationError
from factkeep.settings import Settings
from factkeep.stores.ledger.database import Database
from factkeep.stores.ledger.leases import Leases
from factkeep.stores.ledger.pool import Pool, driver_of
from factkeep.stores.ledger.schema import owners, state

logger = logging.getLogger("factkeep")

_LOCK_POLL_SECONDS = 0.05
# The URL may override these. Without the last two, a server that vanished would hold its connections for many minutes.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "10",
    "fallback_application_name": "factkeep",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
}
_PATH_OPTION = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)+)")
_FIRST_ON_PATH = re.compile(r'\s*(?:"((?:[^"]|"")*)"|([^,\s]*))')
_SCHEMA_OF_TABLE = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"


class PostgresDatabase(Database):
    """After `close` it connects again if it is used, since a graph may outlive its `Memory` and keep the saver."""

    schema: str
    _advice = "Check that the Postgres at database_url is up and has space, then try again."

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        url, search_path = _without_search_path(_checked_url(settings))
        if settings.database_schema:
            search_path = _quoted(settings.database_schema)
        self.engine = create_engine(
            url,
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            use_native_hstore=False,
        )
        event.listen(self.engine, "do_execute", _use_binary_format)
        self._pool = Pool(self.engine, settings.database_connections, search_path)
        self._autocommit = cast(Connection, _BorrowPerStatement(self._pool, self.engine.dialect))
        self.schema = settings.database_schema or self._first_on_search_path()
        self.leases = Leases(self.read)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._as_storage_errors():
            yield self._autocommit

    @contextmanager
    def connect(self, *, transaction: bool = False) -> Iterator[Connection]:
        with self._as_storage_errors(), self._pool.borrow(transaction=transaction) as connection:
            yield connection

    @contextmanager
    def last_statements(self, connection: Connection) -> Iterator[None]:
        try:
            with driver_of(connection).pipeline():
                yield
                super()._commit(connection)
        except psycopg.Error as error:  # The answers come as the block ends, out of SQLAlchemy's sight.
            raise DBAPIError(None, None, error) from error

    def insert(self, table: Table) -> Insert:
        return insert(table)

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self.write(long=True) as connection:
            run = connection.exec_driver_sql
            run("SELECT pg_advisory_xact_lock(hashtext('factkeep schema'))")
            # `CREATE SCHEMA IF NOT EXISTS` needs the right to create one even if it exists.
            if not run("SELECT 1 FROM pg_namespace WHERE nspname = %s", (self.schema,)).scalar():
                run(f"CREATE SCHEMA {_quoted(self.schema)}".replace("%", "%%"))
            if run("SELECT current_schema()").scalar() != self.schema:
                raise ConfigurationError(
                    f"This role may not use the schema {self.schema!r}. Grant it USAGE and CREATE on that schema, or "
                    "name another in database_schema."
                )
            self._warn_of_hidden_ledger(connection)
            yield connection

    def scrub(self, *, thorough: bool = False) -> None:
        """Does nothing. In Postgres, purging dead rows and the write-ahead log is up to the operator."""

    def sweep(self, *, now: bool) -> None:
        """Does nothing, because `scrub` defers nothing."""

    def close(self) -> None:
        self._pool.close()

    def _begin(self, *, snapshot: bool, long: bool, owner: bytes | None = None) -> str:
        statements = [f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if snapshot else 'READ COMMITTED'}"]
        if long:
            statements.append("SET LOCAL idle_in_transaction_session_timeout = 0")
        if owner:
            # A statement that waits for a row's lock sees every other row as it was before the wait.
            statements.append(f"SELECT FROM {owners.name} WHERE digest = decode('{owner.hex()}', 'hex') FOR UPDATE")
        return "; ".join(statements)

    def _commit(self, connection: Connection) -> None:
        if driver_of(connection).info.transaction_status != TransactionStatus.IDLE:
            super()._commit(connection)

    def _write_lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    @contextmanager
    def _process_lock(self, name: str, wait: bool) -> Iterator[bool]:
        while not (release := self.leases.try_take(name)) and wait:
            time.sleep(_LOCK_POLL_SECONDS)
        try:
            yield bool(release)
        finally:
            if release:
                release()

    def _first_on_search_path(self) -> str:
        """Postgres would pass over a schema that does not exist yet, and use the tables of the next."""
        with self.read() as connection:
            path, current = connection.exec_driver_sql("SELECT current_setting('search_path'), current_schema()").one()
        in_quotes, bare = cast(re.Match[str], _FIRST_ON_PATH.match(path)).groups("")
        first = in_quotes.replace('""', '"') or bare.lower()
        if not (schema := current if first == "$user" else first):
            raise ConfigurationError("The connection's search_path names no schema. Set database_schema.")
        return str(schema)

    def _warn_of_hidden_ledger(self, connection: Connection) -> None:
        own = connection.exec_driver_sql(_SCHEMA_OF_TABLE, (f"{_quoted(self.schema)}.{state.name}",)).scalar()
        if not own and (other := connection.exec_driver_sql(_SCHEMA_OF_TABLE, (state.name,)).scalar()):
            logger.warning(
                "Starting an empty memory in the schema %s, the first on the search_path. "
                "To use the one in the schema %s, name that in database_schema.",
                self.schema,
                other,
            )


class _BorrowPerStatement:
    """Stands in for a `Connection`. A reader holds none between statements, whatever else it waits for."""

    def __init__(self, pool: Pool, dialect: object) -> None:
        self._pool = pool
        self.dialect = dialect

    def execute(self, *args: Any, **options: Any) -> Any:
        # psycopg receives a whole result at once, so its rows can be read after the connection has gone back.
        with self._pool.borrow() as connection:
            return connection.execute(*args, **options)

    def exec_driver_sql(self, *args: Any, **options: Any) -> Any:
        with self._pool.borrow() as connection:
            return connection.exec_driver_sql(*args, **options)

    def scalar(self, *args: Any, **options: Any) -> Any:
        return self.execute(*args, **options).scalar()

    def scalars(self, *args: Any, **options: Any) -> Any:
        return self.execute(*args, **options).scalars()


def _checked_url(settings: Settings) -> URL:
    try:
        url = make_url(settings.database_url.get_secret_value() if settings.database_url else "")
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigurationError("database_url must look like postgresql://user:password@host:5432/name.")
    return url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query})


def _without_search_path(url: URL) -> tuple[URL, str | None]:
    """Takes the `search_path` out of the URL's `options`, which a pooler either refuses or silently ignores."""
    options = " ".join(url.normalized_query.get("options", ()))
    if not (paths := _PATH_OPTION.findall(options)):
        return url, None
    url = url.difference_update_query(["options"])
    if others := _PATH_OPTION.sub("", options).strip():
        url = url.update_query_dict({"options": others})
    return url, re.sub(r"\\(.)", r"\1", paths[-1])


def _quoted(name: str) -> str:
    return sql.Identifier(name).as_string()


def _use_binary_format(cursor: Any, _statement: str, _parameters: object, context: Any) -> None:
    """Fetches results in binary if the statement has the option `binary`. As text, bytes take twice the space."""
    if context.execution_options.get("binary"):
        cursor.format = type(cursor.format).BINARY
