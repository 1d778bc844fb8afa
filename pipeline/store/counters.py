"""Counters and live settings, which all gateways share through the store."""

import time
from collections.abc import Mapping

from sqlalchemy import bindparam, delete, func, literal_column, select, update

from pipeline.store.database import Database
from pipeline.store.schema import overrides, state, tallies
from pipeline.store.transaction import Transaction

ALL_TIME = 0

_ADD = (
    update(tallies)
    .where(tallies.c.minute == bindparam("at"), tallies.c.name == bindparam("counter"))
    .values(value=tallies.c.value + bindparam("amount"))
)


def add_tallies(changes: Transaction, amounts: Mapping[str, float]) -> None:
    for minute in (ALL_TIME, int(time.time() / 60)) if amounts else ():
        known = set(changes.connection.scalars(select(tallies.c.name).where(tallies.c.minute == minute)))
        changes.insert(tallies, [{"minute": minute, "name": name, "value": 0} for name in amounts.keys() - known])
        changes.connection.execute(_ADD, [{"at": minute, "counter": name, "amount": n} for name, n in amounts.items()])


def read_tallies(database: Database) -> dict[str, float]:
    with database.reading() as connection:
        totals = select(tallies.c.name, tallies.c.value).where(tallies.c.minute == ALL_TIME)
        return dict(connection.execute(totals).all())


def read_recent_tallies(database: Database, since_minute: int, step_minutes: int) -> dict[int, dict[str, float]]:
    """The counters of each step, by its first minute."""
    start = (tallies.c.minute - tallies.c.minute % literal_column(str(step_minutes))).label("start")
    query = select(start, tallies.c.name, func.sum(tallies.c.value)).where(tallies.c.minute >= since_minute)
    steps: dict[int, dict[str, float]] = {}
    with database.reading() as connection:
        for minute, name, value in connection.execute(query.group_by(start, tallies.c.name)):
            steps.setdefault(minute, {})[name] = value
    return steps


def spend(changes: Transaction, name: str, most_a_day: int) -> bool:
    """Counts one more use, unless all gateways together have had their share for the last 24 hours."""
    today = (tallies.c.name == name) & (tallies.c.minute > int(time.time() / 60) - 24 * 60)
    if (changes.connection.scalar(select(func.sum(tallies.c.value)).where(today)) or 0) >= most_a_day:
        return False
    add_tallies(changes, {name: 1})
    return True


def read_sizes(database: Database) -> dict[str, int]:
    with database.reading() as connection:
        columns = state.c["entries", "bytes", "warmed_entries", "warmed_bytes", "aliases"]
        return connection.execute(select(*columns)).one()._asdict()


def read_overrides(database: Database) -> dict[str, float]:
    with database.reading() as connection:
        return dict(connection.execute(select(overrides)).all())


def set_overrides(changes: Transaction, values: Mapping[str, float | None]) -> None:
    """None returns a setting to its configured value."""
    changes.connection.execute(delete(overrides).where(overrides.c.name.in_(values)))
    changes.insert(overrides, [{"name": name, "value": value} for name, value in values.items() if value is not None])
