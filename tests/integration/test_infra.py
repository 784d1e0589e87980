"""The definitions in infra/, checked by the validators that `.ci/tools` installs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
INFRA = ROOT / "infra"
SECRETS = ["DISTBOW_RAY_TOKEN", "DISTBOW_S3_KEY", "DISTBOW_S3_SECRET", "DISTBOW_POSTGRES_PASSWORD"]
NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AWS_EC2_METADATA_DISABLED": "true",
}.items()


# Ray's command line imports Ray Serve, which uses them.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")


def execute(program, *arguments, **environment):
    """Runs a program with no variables but PATH and those given."""
    if not shutil.which(program):
        pytest.skip(f"needs {program} on PATH: see .ci/tools")
    return subprocess.run(
        [program, *arguments],
        env={"PATH": os.environ["PATH"], **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )


def output(program, *arguments, **environment):
    done = execute(program, *arguments, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ray_start_options(arguments):
    """What `ray start` makes of these arguments. Nothing is started."""
    from ray.scripts.scripts import start

    return start.make_context("start", list(arguments)).params


def test_scripts_pass_shellcheck():
    scripts = [ROOT / ".ci/tools", INFRA / "make-secrets", *INFRA.glob("slurm/*.sbatch")]
    assert output("shellcheck", *scripts) == ""


# The image


def test_dockerfile_passes_hadolint():
    assert output("hadolint", INFRA / "Dockerfile") == ""


def test_image_is_unprivileged_and_reports_to_nobody():
    lines = (INFRA / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    words = [shlex.split(line, comments=True) for line in lines]
    variables = dict(pair.split("=") for w in words if w[:1] == ["ENV"] for pair in w[1:])
    assert variables.items() >= NO_REPORTS
    assert variables["RAY_AUTH_MODE"] == "token"
    assert any(f">{variables['HOME']}/ray_bootstrap_config.yaml" in w for w in words)
    assert ["USER", "1000:1000"] in words


def test_build_context_is_the_package_and_nothing_else():
    rules = [r for r in (ROOT / ".dockerignore").read_text().splitlines() if r[:1] != "#"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()
    needed = {*folders, project["project"]["readme"], "pyproject.toml", "requirements.lock"}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed


# Compose


def make_secrets(folder):
    output(shutil.copy(INFRA / "make-secrets", folder))
    return folder / ".env"


def compose_config(env_file):
    file = INFRA / "compose.yaml"
    return "docker-compose", "-f", file, "--env-file", env_file, "config", "--format=json"


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    return make_secrets(tmp_path_factory.mktemp("stack"))


@pytest.fixture(scope="module")
def services(env_file):
    """The stack, as resolved in a shell that holds a user's own AWS key."""
    return json.loads(output(*compose_config(env_file), AWS_SECRET_ACCESS_KEY="mine"))["services"]


def test_secrets_are_private_random_and_never_replaced(env_file, tmp_path):
    text = make_secrets(tmp_path).read_text()
    assert env_file.stat().st_mode & 0o777 == 0o600
    values = re.findall(r"=([0-9a-f]{20,})$", text + env_file.read_text(), re.MULTILINE)
    assert len(set(values)) == 2 * len(SECRETS)
    assert make_secrets(tmp_path).read_text() == text


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("line", ["", "{}="], ids=["unset", "empty"])
def test_stack_is_refused_without_a_secret(secret, line, tmp_path):
    lines = [line.format(name) if name == secret else f"{name}=x" for name in SECRETS]
    (tmp_path / ".env").write_text("\n".join(lines))
    done = execute(*compose_config(tmp_path / ".env"))
    assert done.returncode != 0
    assert secret in done.stderr
    assert "run infra/make-secrets" in done.stderr


def test_ports_are_published_on_loopback_alone(services):
    ports = {(p["host_ip"], p["published"]) for s in services.values() for p in s.get("ports", [])}
    assert ports == {("127.0.0.1", "5000"), ("127.0.0.1", "8265"), ("127.0.0.1", "8333")}
    assert not any("network_mode" in service for service in services.values())


def test_submitter_and_nodes_share_secrets_that_no_command_line_shows(services, env_file):
    sourced = output("bash", "-c", 'source "$0" && env', env_file)
    submitter = dict(line.split("=", 1) for line in sourced.splitlines())
    commands = json.dumps([service["command"] for service in services.values()])
    for name in "RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        for node in "ray-head", "ray-worker":
            assert services[node]["environment"][name] == submitter[name]
            assert services[node]["environment"]["RAY_AUTH_MODE"] == "token"
        assert submitter[name] not in commands
    key = services["s3"]["environment"]["AWS_SECRET_ACCESS_KEY"]
    assert key == submitter["AWS_SECRET_ACCESS_KEY"] != "mine"
    password = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert password == services["mlflow"]["environment"]["PGPASSWORD"]
    assert password not in commands


def test_services_have_health_checks_and_report_to_nobody(services):
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "buckets"
    ]
    for name in "buckets", "mlflow", "ray-head", "ray-worker":
        assert services[name]["environment"].items() >= NO_REPORTS
    assert "-master.telemetry=false" in services["s3"]["command"]


def test_ray_accepts_the_stacks_arguments(services):
    head = ray_start_options(shlex.split(services["ray-head"]["command"][-1])[3:])
    worker = ray_start_options(services["ray-worker"]["command"][2:])
    assert head["head"]
    assert worker["address"] == f"ray-head:{head['port']}"
    assert worker["num_cpus"] == services["ray-worker"]["deploy"]["resources"]["limits"]["cpus"]


# KubeRay


@pytest.fixture(scope="module")
def ray_cluster():
    return yaml.safe_load((INFRA / "rayjob.yaml").read_text())["spec"]["rayClusterSpec"]


@pytest.fixture(scope="module")
def groups(ray_cluster):
    return [ray_cluster["headGroupSpec"], *ray_cluster["workerGroupSpecs"]]


def test_pods_fit_the_kubernetes_schema(groups, tmp_path):
    file = tmp_path / "pods.yaml"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}}
    file.write_text(yaml.safe_dump_all({**pod, **group["template"]} for group in groups))
    assert output("kubernetes-validate", "--strict", file).count(" passed ") == len(groups)


def test_rayjob_scales_and_needs_a_token(ray_cluster, groups):
    assert ray_cluster["rayVersion"] == version("ray")
    assert ray_cluster["authOptions"] == {"mode": "token"}
    assert ray_cluster["enableInTreeAutoscaling"]
    assert 0 < groups[1]["minReplicas"] <= groups[1]["replicas"] < groups[1]["maxReplicas"]
    head = [f"--{name}={value}" for name, value in groups[0]["rayStartParams"].items()]
    assert ray_start_options(head)["num_cpus"] == 0


def test_pods_hold_secrets_by_reference_and_report_to_nobody(groups):
    for group in groups:
        [container] = group["template"]["spec"]["containers"]
        variables = {variable["name"]: variable for variable in container["env"]}
        assert {name: v.get("value") for name, v in variables.items()}.items() >= NO_REPORTS
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_URI":
            reference = {"secretKeyRef": {"name": "distbow", "key": name}}
            assert variables[name] == {"name": name, "valueFrom": reference}


# Slurm, with stand-ins for srun, Ray and distbow that record how they were called

RECORD = f"""#!{sys.executable}
import json, os, pathlib, sys
call = dict(arguments=sys.argv[1:], environment=dict(os.environ))
call["probes"] = not (pathlib.Path.home() / "ray_bootstrap_config.yaml").exists()
name = pathlib.Path(sys.argv[0]).name + "-" + os.environ["SLURMD_NODENAME"]
calls = pathlib.Path(__file__).parent
if sys.argv[1] == "health-check":
    sys.exit(0)
(calls / (name + ".json")).write_text(json.dumps(call))
sys.exit(7 if name.startswith("distbow") else 0)
"""
# The nodes share a disk here, so each must find Ray's folder gone.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
for node in a b; do
  [[ $1 == bash ]] && rm -rf "${@: -2:1}"
  SLURMD_NODENAME=$node "$@"
done
"""
RAY_MODULE = """
import pathlib
def init(**options): pass
def nodes(): return [{"Alive": True} for _ in pathlib.Path(__file__).parent.glob("ray-*.json")]
"""


@pytest.fixture
def sbatch(tmp_path):
    """Runs a recipe on node `a` of two. Returns the process, and each stand-in's call by name."""
    for name, text in {
        "ray": RECORD,
        "distbow": RECORD,
        "srun": SRUN,
        "ray.py": RAY_MODULE,
    }.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run_recipe(recipe, **variables):
        done = execute(
            "bash",
            INFRA / "slurm" / recipe,
            "my job.yaml",
            "coding.K=5",
            PATH=os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath]),
            PYTHONPATH=str(tmp_path),
            HOME=str(tmp_path),
            DISTBOW_HEAD_IP="127.0.0.1",
            RAY_ADDRESS="127.0.0.1:1",
            SLURMD_NODENAME="a",
            SLURM_JOB_ID="123456",
            SLURM_JOB_NUM_NODES="2",
            SLURM_CPUS_PER_TASK="4",
            **variables,
        )
        return done, {file.stem: json.loads(file.read_text()) for file in tmp_path.glob("*.json")}

    return run_recipe


def test_one_node_recipe_stays_on_its_node(sbatch):
    done, calls = sbatch("one-node.sbatch")
    assert done.returncode == 7
    assert calls["distbow-a"]["arguments"] == ["run", "my job.yaml", "coding.K=5"]
    assert calls["distbow-a"]["environment"].items() >= NO_REPORTS
    assert "RAY_ADDRESS" not in calls["distbow-a"]["environment"]


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "8000"}, {"SLURM_MEM_PER_CPU": "2000"}])
def test_many_nodes_recipe_keeps_to_its_allocation(sbatch, memory):
    done, calls = sbatch("many-nodes.sbatch", **memory)
    assert done.returncode == 7, done.stderr
    assert calls["distbow-a"]["arguments"] == ["run", "my job.yaml", "coding.K=5"]
    driver = calls["distbow-a"]["environment"]
    head, worker = (ray_start_options(calls[f"ray-{node}"]["arguments"][1:]) for node in "ab")
    assert (head["head"], worker["head"]) == (True, False)
    assert driver["RAY_ADDRESS"] == worker["address"] == f"127.0.0.1:{head['port']}"
    for node in head, worker:
        assert node["num_cpus"] == 4
        assert node["memory"] + node["object_store_memory"] == (8000 << 20) * 4 // 5
    assert not calls["ray-a"]["probes"]
    assert not Path(head["temp_dir"]).exists()

    token = driver["RAY_AUTH_TOKEN"]
    assert len(token) == 64
    assert token not in done.stdout + done.stderr
    for call in calls.values():
        assert call["environment"].items() >= NO_REPORTS
        assert call["environment"]["RAY_AUTH_MODE"] == "token"
        assert call["environment"]["RAY_AUTH_TOKEN"] == token
        assert token not in " ".join(call["arguments"])


def test_many_nodes_recipe_refuses_unstated_memory(sbatch):
    done, calls = sbatch("many-nodes.sbatch", SLURM_MEM_PER_NODE="0")
    assert (done.returncode, calls) == (2, {})
    assert "--mem" in done.stderr
