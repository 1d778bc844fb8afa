import pytest

from deployments.environment import Environment
from pipeline.access import read_keys
from pipeline.errors import ParacacheError
from tests.support.server import outcome, user

KEYS = {"key-a1": "acme", "key-a2": "acme", "key-b": "bolt"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(autouse=True)
def server_key(monkeypatch, environment):
    monkeypatch.setenv("PARACACHE_UPSTREAM_KEY", "server-key")


async def test_without_keys_the_callers_key_goes_upstream_and_is_the_tenant(gateway, upstream, database):
    callers = [bearer("sk-one"), {"X-Api-Key": "sk-one"}, {"api-key": "sk-two"}, None]
    assert [outcome(await gateway.ask("Define lift", headers)) for headers in callers] == [
        "miss",
        "exact",
        "miss",
        "miss",
    ]
    sent = [(call.headers.get("authorization"), call.headers.get("api-key")) for call in upstream.calls]
    assert sent == [("Bearer sk-one", None), (None, "sk-two"), ("Bearer server-key", None)]
    stored = b"".join(path.read_bytes() for path in sorted(database.file.parent.glob("cache.db*")))
    assert b"Define lift" in stored
    assert b"sk-one" not in stored


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.com"}, {"Host": "127.0.0.1.example.com"}, {"Origin": "https://example.com"}, {"Origin": "null"}],
)
async def test_without_keys_a_foreign_host_or_origin_is_refused(gateway, upstream, headers):
    assert (await gateway.ask("Define lift", headers)).status_code == 403
    assert not upstream.calls
    assert (
        await gateway.ask("Define lift", {"Host": "[::1]:8000", "Origin": "http://localhost:3000"})
    ).status_code == 200


async def test_keys_map_to_tenants_and_stay_here(start, upstream):
    gateway = start(keys=KEYS)
    assert [outcome(await gateway.ask("Define lift", bearer(key))) for key in KEYS] == ["miss", "exact", "miss"]
    assert {call.headers["authorization"] for call in upstream.calls} == {"Bearer server-key"}
    for headers in (None, bearer("other"), bearer("")):
        assert (await gateway.ask("Define lift", headers)).status_code == 401
        assert (await gateway.http.post("/cache/lookup", json={"question": "q"}, headers=headers)).status_code == 401


async def test_tenants_cannot_reach_files_at_the_shared_upstream(start, upstream):
    response = await start(keys=KEYS).ask([user([{"type": "file", "file": {"file_id": "file-1"}}])], bearer("key-b"))
    assert (response.status_code, upstream.calls) == (403, [])


@pytest.mark.parametrize("path", ["/admin/stats", "/admin/entries", "/admin/settings"])
async def test_admin_routes_need_the_admin_key(start, path):
    for headers in (None, bearer("key-b")):
        assert (await start(keys=KEYS).http.get(path, headers=headers)).status_code == 401


async def test_cookies_and_cache_headers_do_not_go_upstream(gateway, upstream):
    upstream.then(headers={"Set-Cookie": "session=1", "X-Cache": "Hit from cloudfront"})
    first = await gateway.ask("Define lift", {"Cookie": "a=1", "X-Cache-Tags": "t"})
    await gateway.ask("Define drag")
    assert (first.headers["x-cache"], first.headers.get("set-cookie")) == ("miss", None)
    assert not {"cookie", "x-cache-tags"} & {name for call in upstream.calls for name in call.headers}


def test_the_data_folder_and_admin_key_are_private(tmp_path):
    (tmp_path / "data").mkdir(mode=0o755)
    assert Environment().admin_secret() == Environment().admin_secret() == (tmp_path / "data/admin.key").read_text()
    Environment().open_store().close()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [tmp_path / "data", *(tmp_path / "data").iterdir()])


@pytest.mark.parametrize("text", ["# ours\r\n\r\n007: no\r\nsecret: acme\r\n", '\ufeff{"007": "no", "secret": "acme"}'])
def test_a_keys_file_is_yaml_or_json_and_all_text(tmp_path, text):
    (tmp_path / "keys").write_text(text)
    assert read_keys(tmp_path / "keys") == {"007": "no", "secret": "acme"}


@pytest.mark.parametrize("text", ["", "secret", "secret:", "secret: [a]", "secret: a\nsecret: b", "secret: a: b"])
def test_a_bad_keys_file_is_refused_without_quoting_a_key(tmp_path, text):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(ParacacheError, match="keys file") as raised:
        read_keys(tmp_path / "keys")
    assert "secret" not in str(raised.value).replace(str(tmp_path), "")
