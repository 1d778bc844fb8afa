"""Entries for tests of the store and the index."""

import time

import numpy as np

from pipeline.entries import TEXT, NewEntry, pack_vector
from pipeline.keys import digest, entry_key
from pipeline.store.transaction import transaction

EMBEDDER = "embedder-1"
SCOPE = digest("scope")


def unit_vectors(count, dimensions=32, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, dimensions)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def new_entry(question, vector=None, scope=SCOPE, **fields):
    entry = NewEntry(
        entry_key(scope, question), scope, question, f"about {question}".encode(), TEXT, "t", "", "m", time.time(), None
    )
    if vector is not None:
        entry.embedder, entry.vector = EMBEDDER, pack_vector(vector)
    for name, value in fields.items():
        setattr(entry, name, value)
    return entry


def put(database, *entries):
    with transaction(database) as changes:
        return changes.put(entries)


def put_vectors(database, vectors, prefix="q", **fields):
    return put(database, *(new_entry(f"{prefix}{row}", vector, **fields) for row, vector in enumerate(vectors)))


def remove(database, ids):
    with transaction(database) as changes:
        return changes.remove(ids)
