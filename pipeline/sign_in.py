"""Short-lived stand-ins for the admin key, so that the key itself is never in a URL or a browser."""

import hmac
import time
from typing import Literal

# A link is seen by the browser's history and the process list, so all that it can do is start a session.
Purpose = Literal["link", "session"]
LIFETIME_SECONDS: dict[Purpose, int] = {"link": 300, "session": 12 * 3600}


def issue(admin_key: str, purpose: Purpose) -> str:
    return _signed(admin_key, purpose, str(int(time.time()) + LIFETIME_SECONDS[purpose]))


def is_valid(admin_key: str, purpose: Purpose, token: str) -> bool:
    expiry = token.partition(".")[0]
    return (
        hmac.compare_digest(token.encode(), _signed(admin_key, purpose, expiry).encode()) and int(expiry) > time.time()
    )


def _signed(admin_key: str, purpose: Purpose, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(admin_key.encode(), f'{purpose} {expiry}'.encode(), 'sha256').hex()}"
