import asyncio
import subprocess

import psutil
import pytest
from sqlalchemy import delete

from pipeline.entries import pack_vector
from pipeline.index import faiss_scope
from pipeline.index.milvus import MilvusReplica
from pipeline.index.replica import SearchReplica
from pipeline.index.snapshot import Snapshots
from pipeline.keys import digest
from pipeline.stages import SearchRequest
from pipeline.store import capacity, leases, schema
from pipeline.store.feed import Feed
from pipeline.store.transaction import transaction
from tests.support.entries import EMBEDDER, SCOPE, new_entry, put, put_vectors, remove, unit_vectors
from tests.support.server import BIN, end_tree, eventually, free_port

every_index = pytest.mark.parametrize("replica", ["faiss", "milvus"], indirect=True)


@pytest.fixture(scope="module")
def milvus_url(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("milvus")
    process = subprocess.Popen(
        [BIN / "milvus-lite", "server", "--data-dir", folder, "--host", "127.0.0.1", "--port", str(port)]
    )
    eventually(
        lambda: any(link.status == "LISTEN" for link in psutil.Process(process.pid).net_connections()), seconds=60
    )
    yield f"http://127.0.0.1:{port}"
    end_tree(process)


@pytest.fixture
def replica(database, tmp_path, request):
    def start(shard=0, shards=1, embedder=EMBEDDER, location=str(tmp_path / "snapshots")):
        feed = Feed(database, embedder, shard, shards)
        if getattr(request, "param", "faiss") == "milvus":
            return MilvusReplica(feed, request.getfixturevalue("milvus_url"))
        return SearchReplica(feed, Snapshots(location, feed.name))

    return start


async def nearest(replica, vectors, scope=SCOPE, floor=0.95):
    found = await replica.search([SearchRequest(pack_vector(vector), (scope,), 1, floor, 0) for vector in vectors])
    return [neighbours[0].entry_id if neighbours else None for neighbours in found]


async def follow(replica):
    while await replica.follow():
        pass


@pytest.mark.parametrize("count", [5, 200])
@every_index
async def test_search_follows_the_store_and_stays_inside_the_scope(database, replica, count):
    search, vectors = replica(), unit_vectors(count)
    ours, theirs = put_vectors(database, vectors), put_vectors(database, vectors, scope=digest("other"))
    await follow(search)
    remove(database, ours[:2])
    await follow(search)
    assert await nearest(search, vectors) == [None, None, *ours[2:]]
    assert await nearest(search, vectors, digest("other")) == theirs


async def test_a_scope_turns_approximate_by_itself_and_loses_no_write_made_meanwhile(database, replica, monkeypatch):
    monkeypatch.setattr(faiss_scope, "EXACT_UP_TO", 500)
    vectors = unit_vectors(1300)
    ids = put_vectors(database, vectors[:1000])
    search = replica()
    assert search.status()["approximate_scopes"] == 0
    rebuild = asyncio.create_task(search.tidy())
    for row in range(1000, 1300, 30):
        ids += put_vectors(database, vectors[row : row + 30], prefix=f"later{row}-")
        await follow(search)
        assert await nearest(search, vectors[row : row + 1]) == [ids[row]]
        await asyncio.sleep(0)
    await rebuild
    assert search.status()["approximate_scopes"] == 1
    assert await nearest(search, vectors) == await nearest(replica(), vectors) == ids


@every_index
async def test_a_second_replica_serves_the_same_and_carries_on_alone(database, replica, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0)
    vectors = unit_vectors(60)
    ids = put_vectors(database, vectors[:50])
    first, second = replica(), replica()
    assert await nearest(first, vectors[:50]) == await nearest(second, vectors[:50]) == ids
    ids += put_vectors(database, vectors[50:], prefix="later")
    await follow(second)
    assert await nearest(second, vectors) == ids


async def test_tombstones_do_not_hide_a_live_entry_and_are_compacted(database, replica):
    vector = unit_vectors(1)
    ids = put_vectors(database, vector.repeat(200, axis=0))
    search = replica()
    remove(database, ids[:100] + ids[101:])
    await follow(search)
    assert (search.status()["tombstones"], await nearest(search, vector)) == (199, [ids[100]])
    await search.tidy()
    assert (search.status()["tombstones"], await nearest(search, vector)) == (0, [ids[100]])


@pytest.mark.parametrize("scheme", ["", "file://"])
async def test_a_restart_reads_the_snapshot_and_only_later_changes(database, replica, tmp_path, scheme):
    vectors, location = unit_vectors(102), f"{scheme}{tmp_path}/elsewhere"
    ids = put_vectors(database, vectors[:100]) + put(database, new_entry("tiny", vectors[100], digest("tiny")))
    await replica(location=location).tidy()
    remove(database, ids[:1])
    with database.writing() as connection:  # so that these can come only from the snapshot
        connection.execute(delete(schema.vectors))
    later = put_vectors(database, vectors[101:], prefix="later")
    search = replica(location=location)
    assert await nearest(search, vectors) == [None, *ids[1:100], None, *later]
    assert await nearest(search, vectors[100:101], digest("tiny")) == ids[100:]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:3000], lambda data: data[:3000] + bytes(50) + data[3050:]]
)
async def test_a_damaged_snapshot_is_rebuilt_from_the_store(database, replica, tmp_path, damage):
    vectors = unit_vectors(100)
    ids = put_vectors(database, vectors)
    await replica().tidy()
    (file,) = (tmp_path / "snapshots").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    search = replica()
    assert (search.status()["snapshot_seq"], await nearest(search, vectors)) == (0, ids)
    await search.tidy()
    assert replica().status()["snapshot_seq"] > 0


@every_index
async def test_a_replica_behind_the_pruned_log_reloads(database, replica, monkeypatch):
    monkeypatch.setattr(capacity, "LOGGED_CHANGES", 5)
    vectors = unit_vectors(50)
    ids = put_vectors(database, vectors)
    search = replica()
    with transaction(database) as changes:
        changes.remove(ids[:30])
        capacity.prune(changes, capacity.Capacity())
    await follow(search)
    assert await nearest(search, vectors) == await nearest(replica(), vectors) == [None] * 30 + ids[30:]


@pytest.mark.parametrize("shards", [2, 3, 4])
@every_index
async def test_any_shard_count_holds_each_entry_once_and_shares_them_evenly(database, replica, shards):
    vectors = unit_vectors(120)
    ids = [put(database, new_entry(f"q{row}", vector))[0] for row, vector in enumerate(vectors)]
    held = [[found for found in await nearest(replica(shard, shards), vectors) if found] for shard in range(shards)]
    assert sorted(entry_id for found in held for entry_id in found) == ids
    assert min(map(len, held)) > 60 / shards


@every_index
async def test_vectors_of_two_embedders_never_mix(database, replica):
    old, new = unit_vectors(2), unit_vectors(2, dimensions=48)
    ids = put_vectors(database, old)
    searches = replica(), replica(embedder="embedder-2")
    with transaction(database) as changes:
        changes.set_vectors("embedder-2", {ids[0]: pack_vector(new[0])})
    for search in searches:
        await follow(search)
    assert await nearest(searches[0], old) == [None, ids[1]]
    assert await nearest(searches[1], new) == [ids[0], None]
