"""Short leases, by which gateways agree who makes an upstream call or does a chore."""

import time

from sqlalchemy import bindparam, delete, select

from pipeline.store.schema import leases
from pipeline.store.transaction import Transaction

LEASE_SECONDS = 6.0

_HOLDER = select(leases.c.owner, leases.c.expires_at).where(leases.c.key == bindparam("lease"))
_RELEASE = delete(leases).where(leases.c.key == bindparam("lease"), leases.c.owner == bindparam("holder"))


def acquire(changes: Transaction, key: bytes, owner: str) -> bool:
    """Takes or renews a lease, unless another owner's is still running."""
    if held := changes.connection.execute(_HOLDER, {"lease": key}).first():
        if held.owner != owner and held.expires_at > time.time():
            return False
        release(changes, key, held.owner)
    changes.insert(leases, [{"key": key, "owner": owner, "expires_at": time.time() + LEASE_SECONDS}])
    return True


def release(changes: Transaction, key: bytes, owner: str) -> None:
    changes.connection.execute(_RELEASE, {"lease": key, "holder": owner})
