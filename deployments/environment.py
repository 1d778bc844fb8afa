"""What comes from the environment. Each process reads secrets here itself, since Serve logs `args`."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from pipeline.access import Access, read_keys
from pipeline.errors import ParacacheError
from pipeline.store.database import Database, parse_url
from pipeline.upstreams import DEFAULT, DEFAULT_ANTHROPIC, Upstream

SQLITE_FILE = "cache.db"
OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com/v1"


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PARACACHE_", env_ignore_empty=True)

    upstream_url: str = OPENAI_URL
    data_dir: Path = Path("~/.paracache")
    store_url: SecretStr | None = None
    keys_file: Path | None = None
    admin_key: SecretStr | None = None
    milvus_token: SecretStr = SecretStr("")

    def data_folder(self) -> Path:
        folder = self.data_dir.expanduser().resolve()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.stat().st_mode & 0o077:
                folder.chmod(0o700)
        except OSError as error:
            raise ParacacheError(f"Cannot use {folder} as a private PARACACHE_DATA_DIR: {error.strerror}.") from None
        return folder

    def uses_sqlite(self) -> bool:
        return parse_url(self._store_url()).get_backend_name() == "sqlite"

    def has_store(self) -> bool:
        return bool(self.store_url) or (self.data_dir.expanduser() / SQLITE_FILE).exists()

    def open_store(self) -> Database:
        return Database(self._store_url())

    def access(self) -> Access:
        return Access(self.tenants_by_key(), self.admin_secret())

    def tenants_by_key(self) -> dict[str, str] | None:
        return read_keys(self.keys_file.expanduser()) if self.keys_file else None

    def admin_secret(self) -> str:
        if self.admin_key:
            return self.admin_key.get_secret_value()
        path = self.data_folder() / "admin.key"
        with FileLock(f"{path}.lock", mode=0o600):
            path.touch(0o600)
            if not path.read_text().strip():
                path.write_text(secrets.token_urlsafe(32))
            return path.read_text().strip()

    def upstreams(self, configured: Sequence[Upstream]) -> list[Upstream]:
        """The configured ones, then one for each API that takes every other model.

        Whoever names an upstream of their own expects no prompt to go elsewhere, so it gets /v1/messages too.
        """
        try:
            default = Upstream(
                name=DEFAULT, url=self.upstream_url, key_env=("PARACACHE_UPSTREAM_KEY", "OPENAI_API_KEY")
            )
        except ValueError:
            message = f"PARACACHE_UPSTREAM_URL must look like {OPENAI_URL}, with no credentials or query."
            raise ParacacheError(message) from None
        url = ANTHROPIC_URL if default.url == OPENAI_URL else default.url
        belongs_there = {"PARACACHE_UPSTREAM_KEY": url == default.url, "ANTHROPIC_API_KEY": url == ANTHROPIC_URL}
        keys = tuple(name for name, belongs in belongs_there.items() if belongs)
        return [*configured, default, Upstream(name=DEFAULT_ANTHROPIC, url=url, api="anthropic", key_env=keys)]

    def _store_url(self) -> str:
        return self.store_url.get_secret_value() if self.store_url else f"sqlite:///{self.data_folder() / SQLITE_FILE}"


def server_key(upstream: Upstream) -> str | None:
    return next((key for name in upstream.key_env if (key := os.environ.get(name, "").strip())), None)
