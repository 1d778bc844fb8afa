import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from pipeline.entries import Alias, Verdict
from pipeline.errors import ParacacheError, RequestError
from pipeline.keys import digest
from pipeline.oversight.statistics import statistics
from pipeline.store import capacity, leases, schema
from pipeline.store.capacity import Capacity
from pipeline.store.counters import read_sizes
from pipeline.store.database import Database
from pipeline.store.feed import Feed
from pipeline.store.management import Management, Selection
from pipeline.store.reader import Reader
from pipeline.store.transaction import transaction
from pipeline.store.writer import Writer
from tests.support.entries import EMBEDDER, SCOPE, new_entry, put, put_vectors, remove, unit_vectors

pytestmark = pytest.mark.every_store


def questions(database, **conditions):
    management = Management(database)
    return sorted(row["question"] for row in management.rows(list(management.ids(Selection(**conditions), None))))


def count(database, table):
    with database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


async def write(writer, *names, **fields):
    return [
        (await writer.write(lambda changes, name=name: changes.put([new_entry(name, **fields)])))[0] for name in names
    ]


def test_the_migrations_make_the_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_store_from_a_newer_version_is_refused(database, store_url):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(ParacacheError, match="newer Paracache"):
        Database(store_url)


async def test_an_entry_comes_back_whole(database):
    entry = new_entry(
        "Ünïcode 茶 🙂 '; DROP TABLE entries; -- %s", answer=bytes(range(256)) * 1000, expires_at=2e9 + 0.25
    )
    (entry_id,) = put(database, entry)
    (found,) = await Reader(database).by_key([entry.key, digest("absent")])
    assert found == (entry_id, *(getattr(entry, name) for name in found._fields[1:]))
    assert await Reader(database).by_id([entry_id]) == [found]


async def test_replacing_an_entry_takes_its_aliases_tags_and_vector_and_never_reuses_its_id(database):
    (old,) = put_vectors(database, unit_vectors(1), tags=("a",))
    with transaction(database) as changes:
        changes.add_aliases([Alias(digest("alias"), old, "v", digest("pairing"), Verdict(0.9, 0.9, 0.9))])
    assert (await Reader(database).by_alias(digest("alias")))[0].id == old
    assert list(await Reader(database).searchable([digest("empty"), SCOPE])) == [SCOPE]
    (new,) = put(database, new_entry("q0"))
    assert new > old
    assert [count(database, table) for table in (schema.aliases, schema.tags, schema.vectors, schema.entries)] == [
        0,
        0,
        0,
        1,
    ]
    remove(database, [new])
    assert set(read_sizes(database).values()) == {0}


def test_a_failed_transaction_changes_nothing(database):
    with pytest.raises(ZeroDivisionError), transaction(database) as changes:
        changes.put([new_entry("q")])
        raise ZeroDivisionError
    assert (questions(database), read_sizes(database)["entries"]) == ([], 0)


def test_a_follower_misses_nothing_from_concurrent_writers(database):
    """The early writers are the slow ones, which would reorder commits if numbers were handed out before a lock."""

    def writer(number):
        for turn, vector in enumerate(unit_vectors(10, seed=number)):
            with transaction(database) as changes:
                changes.put([new_entry(f"{number}-{turn}", vector)])
                time.sleep(0.002 * (4 - number))

    feed, seen, seq = Feed(database, EMBEDDER, 0, 1), [], 0
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(writer, number) for number in range(4)]
        while not all(writer.done() for writer in writers) or seq < feed.head().seq:
            _, added, seq = feed.changes(seq, feed.head().seq)
            seen += [addition.entry_id for addition in added]
            time.sleep(0.001)
    assert len(seen) == len(set(seen)) == 40


@pytest.mark.parametrize(("policy", "evicted"), [("fifo", "a"), ("lru", "b"), ("lfu", "c")])
async def test_eviction_policies(database, policy, evicted):
    writer = Writer(database, Capacity(max_entries=3, eviction=policy))
    a, b, c = await write(writer, "a", "b", "c")
    for entry_id in (b, b, b, c, a, a):
        writer.count_hit(entry_id)
    await write(writer, "d")
    assert questions(database) == sorted(set("abcd") - {evicted})


async def test_the_byte_limit_holds_and_warmed_entries_are_never_evicted(database):
    put(database, *(new_entry(f"warm{n}", warmed=True, answer=b"x" * 9000) for n in range(5)))
    writer = Writer(database, Capacity(max_bytes=25_000))
    await write(writer, *"abcdef", answer=b"x" * 9000)
    assert questions(database, warmed=False) == ["e", "f"]
    assert len(questions(database, warmed=True)) == 5


def test_churn_leaves_no_table_growing(database, monkeypatch):
    monkeypatch.setattr(capacity, "LEAST_LOGGED_CHANGES", 100)
    for turn in range(20):
        with transaction(database) as changes:
            ids = changes.put([new_entry(f"{turn}-{n}", vector) for n, vector in enumerate(unit_vectors(50))])
            changes.add_aliases(
                [Alias(digest(turn, n), ids[-1], "v", digest("pairing"), Verdict(1, 1, 1)) for n in range(80)]
            )
            capacity.evict(changes, Capacity(max_entries=50), ids[0] - 1)
            capacity.prune(changes, Capacity(max_entries=50))
    assert [count(database, table) for table in (schema.entries, schema.vectors, schema.aliases)] == [50, 50, 50]
    assert count(database, schema.removals) <= 100


def test_a_lease_has_one_holder_until_it_is_released_or_lapses(database, monkeypatch):
    key = digest("lease")
    with transaction(database) as changes:
        assert [leases.acquire(changes, key, owner) for owner in "aab"] == [True, True, False]
        leases.release(changes, key, "b")
        assert not leases.acquire(changes, key, "b")
        monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
        assert [leases.acquire(changes, key, owner) for owner in "ab"] == [True, True]


def test_selection(database):
    put(
        database,
        new_entry("100% cotton", tags=("Faq",), namespace="Shop"),
        new_entry("old\0one", tags=("faq",), namespace="shop", created_at=time.time() - 100),
        new_entry("theirs", tenant="other"),
    )
    assert questions(database, tag="Faq") == questions(database, namespace="Shop") == ["100% cotton"]
    assert questions(database, contains="%") == questions(database, contains="COTTON") == ["100% cotton"]
    assert questions(database, older_than=50) == ["old\ufffdone"]
    assert questions(database, tenant="other", namespace="") == ["theirs"]
    with pytest.raises(RequestError, match="condition"):
        Management(database).purge(Selection(), None, everything=False, dry_run=False)
    assert statistics(database)["entries"] == 3
