import re

import pytest
import yaml
from pydantic import BaseModel
from ray.serve.schema import ServeDeploySchema

from deployments.environment import Environment
from deployments.options import StageOptions
from deployments.placement import Cluster
from paracache.app import assemble, build
from paracache.default_config import default_config
from paracache.settings import Settings, parse_settings, read_settings
from pipeline.errors import ParacacheError
from tests.support.server import ROOT


def graph(cluster, **args):
    gateway = assemble(parse_settings(args), Environment(), cluster)._bound_deployment
    _, embedder, shards, evaluator, llm = gateway.init_args
    deployments = [gateway, *(stage._bound_deployment for stage in (embedder, *shards, evaluator, llm))]
    return {deployment.name: deployment for deployment in deployments}


@pytest.mark.parametrize(
    "path", [ROOT / "config.yaml", *sorted((ROOT / "configs").glob("*.yaml"))], ids=lambda path: path.name
)
def test_each_config_fits_serves_schema_and_ours(path):
    document = yaml.safe_load(path.read_text())
    if document.get("kind") == "RayService":
        config = ServeDeploySchema.model_validate(yaml.safe_load(document["spec"]["serveConfigV2"]))
        (head,) = document["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"]
        variables = {variable["name"]: variable["value"] for variable in head["env"]}
    else:
        config = ServeDeploySchema.model_validate(document)
        variables = config.controller_options.runtime_env["env_vars"]
        assert read_settings(path) == parse_settings(config.applications[0].args)
    (application,) = config.applications
    assert "Gateway" in graph(Cluster(cpus=32, gpus=1, nodes=3), **application.args)
    assert (
        int(variables["RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH"]) > parse_settings(application.args).max_request_bytes
    )


def test_the_committed_configs_are_what_init_writes():
    assert (ROOT / "config.yaml").read_text() == default_config("linux")
    assert (ROOT / "configs/macos.yaml").read_text() == default_config("darwin")


@pytest.mark.parametrize(
    ("args", "named"),
    [({"treshold": 1}, "treshold: unknown"), ({"search": {"shard": 3}}, "search.shard"), ({"mode": "x"}, "mode")],
)
def test_a_wrong_setting_is_named(args, named):
    with pytest.raises(ParacacheError, match=named):
        parse_settings(args)


def test_every_stage_is_its_own_autoscaled_deployment():
    deployments = graph(Cluster(cpus=2, gpus=0, nodes=1), search={"shards": 3})
    assert list(deployments) == ["Gateway", "Embedder", "Search0", "Search1", "Search2", "Evaluator", "LLM"]
    for deployment in deployments.values():
        assert deployment._deployment_config.autoscaling_config.max_replicas > 1
        assert (deployment.ray_actor_options["num_cpus"], deployment.ray_actor_options["num_gpus"]) == (0, 0)


def test_models_take_a_gpu_when_the_cluster_has_one():
    deployments = graph(Cluster(cpus=16, gpus=1, nodes=1), evaluator={"gpus": 0})
    assert [name for name, deployment in deployments.items() if deployment.ray_actor_options["num_gpus"]] == [
        "Embedder"
    ]


def test_several_nodes_need_a_shared_store_and_admin_key(monkeypatch):
    monkeypatch.setattr(Cluster, "current", lambda: Cluster(cpus=8, gpus=0, nodes=2))
    with pytest.raises(ParacacheError, match="PARACACHE_STORE_URL"):
        build({})
    monkeypatch.setenv("PARACACHE_STORE_URL", "postgresql://127.0.0.1/unused")
    with pytest.raises(ParacacheError, match="PARACACHE_ADMIN_KEY"):
        build({})


def test_the_settings_page_lists_exactly_the_settings():
    def names(model, prefix=""):
        for name, field in model.model_fields.items():
            if isinstance(field.default, BaseModel):
                yield from names(type(field.default), f"{name}.")
            else:
                yield name if name in StageOptions.model_fields else prefix + name

    documented = set(re.findall(r"^\| `([a-z_.]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))
    assert documented == set(names(Settings))
