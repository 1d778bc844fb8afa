from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from deployments.embedder_choice import PackedEmbedder
from deployments.evaluator_choice import load_evaluator
from deployments.matching_plan import plan_matching
from deployments.options import MatchingOptions
from models.runners import Hardware
from pipeline.store.database import Database
from tests.support.databases import DatabaseServer
from tests.support.in_process import InProcess
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path, running_upstream):
    """No test can reach a real API, or a developer's own cache."""
    for name in (
        *("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "CO_API_KEY"),
        *(f"PARACACHE_{name}" for name in ("UPSTREAM_KEY", "STORE_URL", "KEYS_FILE", "ADMIN_KEY", "URL", "API_KEY")),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PARACACHE_UPSTREAM_URL", running_upstream.url)
    monkeypatch.setenv("PARACACHE_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def running_upstream():
    upstream = Upstream()
    yield upstream
    upstream.close()


@pytest.fixture
def upstream(running_upstream):
    running_upstream.reset()
    return running_upstream


@pytest.fixture(scope="session")
def models():
    options = MatchingOptions()
    return SimpleNamespace(
        plan=plan_matching(options),
        embed=PackedEmbedder(options.embedder, Hardware(threads=2)),
        evaluator=load_evaluator(options, Hardware(threads=2)),
    )


@pytest.fixture(scope="session")
def database_server():
    """Starts a server of a kind on first use."""
    servers = {}
    yield lambda kind: servers.get(kind) or servers.setdefault(kind, DatabaseServer(kind))
    for server in servers.values():
        server.close()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_store"):
        metafunc.parametrize("store_url", ["sqlite", "postgresql", "mariadb"], indirect=True)


@pytest.fixture
def store_url(request, tmp_path, database_server):
    kind = getattr(request, "param", "sqlite")
    return f"sqlite:///{tmp_path}/data/cache.db" if kind == "sqlite" else database_server(kind).new_database()


@pytest.fixture
def database(store_url):
    database = Database(store_url)
    yield database
    database.close()


@pytest.fixture
async def start(database, tmp_path, models, upstream):
    """Starts a gateway on the test's store, with these settings."""
    started = []

    def start(models=models, **settings):
        started.append(InProcess(database, tmp_path, models, **settings))
        return started[-1]

    yield start
    for gateway in started:
        await gateway.close()


@pytest.fixture
async def gateway(start):
    return start()


@pytest.fixture
def load():
    """The models that these settings choose, for `start`."""

    def load(options):
        plan, hardware = plan_matching(options), Hardware(threads=2)
        evaluator = load_evaluator(options, hardware) if plan.has_evaluator else None
        return SimpleNamespace(plan=plan, embed=PackedEmbedder(options.embedder, hardware), evaluator=evaluator)

    return load
