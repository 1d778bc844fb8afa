"""Who may call, and which tenant they are."""

import hashlib
import ipaddress
import secrets
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml

from pipeline import sign_in
from pipeline.errors import ParacacheError, RequestError

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
ANONYMOUS = "anonymous"


class Caller(NamedTuple):
    tenant: str
    credentials: dict[str, str]  # the headers that go upstream; with none, the server's key does
    shares_upstream_account: bool = False


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def tenant_of(*keys: str) -> str:
    """The tenant of a caller who brings their own upstream key."""
    return "key-" + hashlib.sha256("\n".join(sorted(keys)).encode()).hexdigest()[:32]


def read_keys(path: Path) -> dict[str, str]:
    """Reads a YAML or JSON mapping of key to tenant. Errors give a line number, and never quote the file."""
    try:
        document = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise ParacacheError(f"Cannot read the keys file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise ParacacheError(f"The keys file {path} is not valid YAML or JSON near line {line}.") from None
    if not isinstance(document, yaml.MappingNode) or not document.value:
        raise ParacacheError(f"The keys file {path} must hold one `key: tenant` line for each key.")
    tenants: dict[str, str] = {}
    for key, tenant in document.value:
        where = f"The keys file {path}, line {key.start_mark.line + 1}"
        if not all(isinstance(node.value, str) and node.value.strip() for node in (key, tenant)):
            raise ParacacheError(f"{where}: expected `key: tenant`.")
        if tenants.setdefault(key.value.strip(), tenant.value.strip()) != tenant.value.strip():
            raise ParacacheError(f"{where}: this key already belongs to another tenant.")
    return tenants


class Access:
    def __init__(self, tenants_by_key: Mapping[str, str] | None, admin_key: str) -> None:
        # Looked up by hash, so that timing says nothing about a key.
        self._tenants = tenants_by_key and {tenant_of(key): tenant for key, tenant in tenants_by_key.items()}
        self._admin_key = admin_key

    def caller(self, headers: Mapping[str, str]) -> Caller:
        credentials = {name: headers[name] for name in headers.keys() & KEY_HEADERS if _bare(headers[name])}
        identity = tenant_of(*set(map(_bare, credentials.values()))) if credentials else ANONYMOUS
        if not self._tenants:
            _refuse_foreign_origin(headers)
            return Caller(identity, credentials)
        if identity not in self._tenants:
            raise RequestError("This API key is not in Paracache's keys file.", 401, "invalid_api_key")
        return Caller(self._tenants[identity], {}, shares_upstream_account=True)

    def new_session(self) -> str:
        return sign_in.issue(self._admin_key, "session")

    def require_admin(self, headers: Mapping[str, str], purpose: sign_in.Purpose = "session") -> None:
        token = _bare(headers.get("authorization", ""))
        is_key = secrets.compare_digest(token.encode(), self._admin_key.encode())
        if not (is_key or sign_in.is_valid(self._admin_key, purpose, token)):
            raise RequestError("This route needs the admin key as a bearer token.", 401, "invalid_admin_key")
        if not self._tenants:
            _refuse_foreign_origin(headers)


def _bare(credential: str) -> str:
    scheme, _, key = credential.strip().partition(" ")
    return key.strip() if scheme.lower() == "bearer" else credential.strip()


def _refuse_foreign_origin(headers: Mapping[str, str]) -> None:
    """Without keys, a web page could otherwise spend the server's key through the user's browser."""
    for name, prefix in (("host", "//"), ("origin", "")):
        if name in headers and not _names_loopback(prefix + headers[name]):
            message = f"The {name.title()} header is not a loopback address. Set PARACACHE_KEYS_FILE to serve others."
            raise RequestError(message, 403, f"foreign_{name}")


@lru_cache(maxsize=64)
def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
