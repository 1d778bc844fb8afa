import asyncio

import pytest

from pipeline.batching import PATIENCE_SECONDS, Batcher
from pipeline.errors import OverloadedError


def gated_batcher(**limits):
    gate, batches = asyncio.Event(), []

    async def double(items):
        batches.append(items)
        await gate.wait()
        return [2 * item for item in items]

    return Batcher("test", double, **limits), gate, batches


async def test_the_first_item_goes_at_once_and_those_that_wait_share_a_call():
    batcher, gate, batches = gated_batcher(max_batch=3, lanes=1, max_waiting=10)
    results = [batcher(0)]
    await asyncio.sleep(0)
    assert batches == [[0]]
    results += map(batcher, range(1, 6))
    gate.set()
    assert await asyncio.gather(*results) == [0, 2, 4, 6, 8, 10]
    assert batches == [[0], [1, 2, 3], [4, 5]]


async def test_a_full_queue_refuses_and_an_abandoned_item_is_not_sent():
    batcher, gate, batches = gated_batcher(max_batch=5, lanes=1, max_waiting=2)
    abandoned, kept = batcher(1), batcher(2)
    with pytest.raises(OverloadedError):
        batcher(3)
    abandoned.cancel()
    gate.set()
    assert await kept == 4
    assert batches == [[2]]


async def test_a_failed_call_frees_its_lane():
    batcher, gate, _ = gated_batcher(max_batch=1, lanes=1, max_waiting=5)
    gate.set()
    with pytest.raises(TypeError):
        await batcher(None)
    assert await batcher(4) == 8


async def test_a_spare_lane_opens_for_a_full_batch_or_behind_a_slow_call():
    batcher, gate, batches = gated_batcher(max_batch=3, lanes=1, max_waiting=10, spare_lanes=2)
    results = []
    for item in range(5):
        results.append(batcher(item))
        await asyncio.sleep(0)
    assert batches == [[0], [1, 2, 3]]
    await asyncio.sleep(2 * PATIENCE_SECONDS)
    assert batches[2:] == [[4]]
    gate.set()
    assert await asyncio.gather(*results) == [0, 2, 4, 6, 8]
