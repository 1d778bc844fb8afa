import pytest

from tests.support.server import ADMIN, Server


@pytest.fixture(scope="package")
def running_server(tmp_path_factory, running_upstream):
    with Server(tmp_path_factory.mktemp("default"), running_upstream.url) as server:
        yield server


@pytest.fixture
def server(running_server, upstream):
    """`serve run config.yaml`, with an empty cache."""
    running_server.http.delete("/admin/entries?all=true", headers=ADMIN).raise_for_status()
    return running_server
