"""Connections, transactions and schema upgrades."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Select, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from pipeline.errors import ParacacheError

SCHEMA_VERSION = "1"
MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_SECONDS = 30
READ_THREADS = 8
DRIVERS = {"postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}
DRIVERS["mariadb"] = DRIVERS["mysql"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise ParacacheError("PARACACHE_STORE_URL is not a database URL.") from None
    if parsed.get_backend_name() not in ("sqlite", *DRIVERS):
        raise ParacacheError("PARACACHE_STORE_URL must start with sqlite://, postgresql:// or mysql://.")
    if parsed.get_backend_name() == "sqlite" and parsed.database in (None, "", ":memory:"):
        raise ParacacheError("PARACACHE_STORE_URL must name a file, since several processes share the store.")
    return parsed.set(drivername=DRIVERS.get(parsed.drivername, parsed.drivername))


class Database:
    def __init__(self, url: str) -> None:
        parsed = parse_url(url)
        self.file = Path(parsed.database or "") if parsed.get_backend_name() == "sqlite" else None
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": READ_THREADS}
        if self.file:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.file.exists():  # closing a descriptor of an open database would drop SQLite's locks
                os.close(os.open(self.file, os.O_CREAT, 0o600))
            options["connect_args"] = {"timeout": BUSY_SECONDS}
        else:
            options["connect_args"] = {"connect_timeout": 5}
        try:
            self._reader = create_engine(parsed, isolation_level="AUTOCOMMIT", pool_reset_on_return=None, **options)
        except ImportError:
            extra = parsed.get_backend_name()
            raise ParacacheError(f"This store needs a driver. Install Paracache with its [{extra}] extra.") from None
        isolation = "AUTOCOMMIT" if self.file else "READ COMMITTED"
        self._writer = create_engine(parsed, isolation_level=isolation, pool_pre_ping=not self.file, **options)
        if self.file:
            event.listen(self._reader, "connect", _tune_sqlite)
            event.listen(self._writer, "connect", _tune_sqlite)
            # Take the write lock first: a reader that upgrades later fails at once instead of waiting.
            event.listen(self._writer, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        self._per_thread = threading.local()
        self._threads = ThreadPoolExecutor(READ_THREADS, "store-read")
        try:
            self._upgrade()
        except DBAPIError as error:
            raise ParacacheError(f"Cannot open the store {parsed}: {error.orig}") from None

    def reading(self) -> Connection:
        return self._reader.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            yield connection

    def prepare(self, query: Select[Any]) -> Callable[[Mapping[str, object]], list[tuple[Any, ...]]]:
        """Compiles a query once, to run straight on the driver: SQLAlchemy's own work would double an exact hit."""
        compiled = query.compile(self._reader)
        sql, order, constants = str(compiled), compiled.positiontup, compiled.params

        def run(values: Mapping[str, object]) -> list[tuple[Any, ...]]:
            bound = {**constants, **values}
            try:
                cursor = self._cursor()
                cursor.execute(sql, bound if order is None else [bound[name] for name in order])
                return list(cursor.fetchall())
            except Exception:
                self._drop_cursors()  # after a restart of the database, the other connections are dead too
                raise

        return run

    async def quick(
        self, read: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a point read. SQLite's never waits for a writer, and takes less time than a hop to a thread."""
        if self.file:
            return read(*args, **kwargs)
        return await asyncio.wrap_future(self._threads.submit(read, *args, **kwargs))

    def close(self) -> None:
        self._threads.shutdown()
        self._drop_cursors()
        self._writer.dispose()

    def _cursor(self) -> Any:
        """Each thread keeps a connection, as taking one from the pool costs as much as a point read."""
        own = self._per_thread
        if not hasattr(own, "cursor"):
            own.connection = self._reader.raw_connection()
            own.connection.detach()
            own.cursor = own.connection.cursor()
        return own.cursor

    def _drop_cursors(self) -> None:
        self._per_thread = threading.local()
        self._reader.dispose()

    def _upgrade(self) -> None:
        with self._migration_lock() as connection:
            versioned = inspect(connection).has_table("alembic_version")
            version = versioned and connection.scalar(text("SELECT version_num FROM alembic_version"))
            if version == SCHEMA_VERSION:
                return
            if version and int(version) > int(SCHEMA_VERSION):
                raise ParacacheError(f"The store has format {version}, from a newer Paracache. Upgrade this one.")
            from alembic import command, config

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, SCHEMA_VERSION)

    @contextmanager
    def _migration_lock(self) -> Iterator[Connection]:
        if self.file:
            with FileLock(f"{self.file}.lock", mode=0o600), self.writing() as connection:
                yield connection
            return
        with self.writing() as connection:
            postgres = connection.dialect.name == "postgresql"
            connection.execute(
                text("SELECT pg_advisory_xact_lock(7261)" if postgres else "DO GET_LOCK('paracache', 600)")
            )
            try:
                yield connection
            finally:
                if not postgres:
                    connection.execute(text("DO RELEASE_LOCK('paracache')"))


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # In WAL mode, NORMAL survives any crash of a process. Only a power cut can lose the newest commits.
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
        "PRAGMA journal_size_limit=67108864; PRAGMA secure_delete=FAST"
    )
