"""The image's dependency list and the manifests, checked against the code that they run."""

import json
import os
import re
import socket
import subprocess
import sys
from importlib.metadata import distribution, requires

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from loe_serve import Client
from loe_serve.service.runtime.settings import Settings
from tests.conftest import ROOT
from tests.service.support import APPLICANT, small_model

DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_SETTINGS = dict(re.findall(r"^\s+(LOE_\w+)=(\S+)", DOCKERFILE, re.MULTILINE))


def pins(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def parsed(name):
    return yaml.safe_load((DEPLOY / name).read_text())


SERVING_PINS = pins(DEPLOY / "serving-requirements.txt")
SERVING = {Requirement(pin).name for pin in SERVING_PINS}
DEPLOYMENT = parsed("kubernetes/deployment.yaml")["spec"]
POD = DEPLOYMENT["template"]["spec"]
(CONTAINER,) = POD["containers"]


def test_the_image_has_the_tested_versions_and_no_training_library():
    assert set(SERVING_PINS) <= set(pins(ROOT / "constraints.txt"))
    assert not SERVING & {"scikit-learn", "numba", "pandas", "pyarrow", "onnx", "scipy"}


def test_the_serving_list_is_closed_under_dependencies():
    needed = {
        canonicalize_name(need.name)
        for name in SERVING
        for need in map(Requirement, requires(name) or ())
        if need.marker is None or need.marker.evaluate({"extra": ""})
    }
    assert needed <= SERVING


@pytest.fixture
def as_in_the_image(tmp_path):
    """Subprocess options under which `python -S` can import only the image's packages."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "loe_serve").symlink_to(ROOT / "loe_serve")
    (site / "loe_exporters").symlink_to(ROOT / "exporters" / "loe_exporters")
    tops = {
        file.parts[0]: installed.locate_file(file.parts[0])
        for installed in map(distribution, SERVING)
        for file in installed.files
        if file.parts[0] != ".."
    }
    for name, target in tops.items():
        (site / name).symlink_to(target)
    return {"cwd": site, "env": os.environ | {"PYTHONPATH": ""}, "text": True}


def test_the_serving_list_is_enough_to_serve_probe_and_audit(as_in_the_image, postgres, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-S", "-m", *arguments]
        return subprocess.check_output(command, timeout=60, **as_in_the_image)

    small_model().save(tmp_path / "loans.loe")
    audit = ["--audit", postgres.new_database()]
    serve = [sys.executable, "-S", "-m", "loe_serve", "serve", tmp_path / "loans.loe", *audit]
    with socket.create_server(("127.0.0.1", 0)) as free:
        serve += ["--port", "0", "--metrics-port", str(free.getsockname()[1])]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **as_in_the_image) as process:
        try:
            address = process.stdout.readline().strip().split("listening on ")[1]
            run("loe_serve.service.probe", address)
            with Client(address) as client:
                decision_id = client.decide(APPLICANT).decision_id
        finally:
            process.kill()
    listed = json.loads(run("loe_serve", "audit", "list", "--json", *audit))
    assert listed["decision_id"] == decision_id
    run("loe_serve", "audit", "verify", *audit)
    run("loe_serve", "audit", "replay", *audit)


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param(IMAGE_SETTINGS, id="image"),
        pytest.param(parsed("compose.yaml")["services"]["loe"]["environment"], id="compose"),
        pytest.param([variable["name"] for variable in CONTAINER["env"]], id="kubernetes"),
    ],
)
def test_each_variable_is_a_setting_and_none_waives_authentication(variables):
    ours = {name.removeprefix("LOE_").lower() for name in variables if name.startswith("LOE_")}
    assert ours
    assert ours <= Settings.model_fields.keys() - {"allow_unauthenticated"}


def test_compose_is_read_only_and_publishes_on_loopback():
    services = parsed("compose.yaml")["services"].values()
    assert all(service["read_only"] for service in services)
    published = [port for service in services for port in service.get("ports", ())]
    assert published == [f"127.0.0.1:50051:{IMAGE_SETTINGS['LOE_PORT']}"]


def test_the_probes_ask_the_health_port_and_only_readiness_follows_the_store():
    port = int(IMAGE_SETTINGS["LOE_HEALTH_PORT"])
    assert CONTAINER["readinessProbe"]["grpc"] == {"port": port}
    for probe in ("startupProbe", "livenessProbe"):
        assert CONTAINER[probe]["grpc"] == {"port": port, "service": "liveness"}


def test_pods_run_as_the_images_user_on_a_read_only_root():
    user = int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1])
    assert POD["securityContext"]["runAsUser"] == user != 0
    assert CONTAINER["securityContext"]["readOnlyRootFilesystem"]


def test_grace_periods_outlast_the_drain():
    drain = Settings.model_fields["drain_seconds"].default
    _, sleep = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    assert POD["terminationGracePeriodSeconds"] > int(sleep) + drain
    compose = parsed("compose.yaml")["services"]["loe"]["stop_grace_period"]
    assert int(compose.removesuffix("s")) > drain


def test_a_rollout_waits_until_callers_can_know_the_new_pod():
    values = {variable["name"]: variable.get("value") for variable in CONTAINER["env"]}
    longest_connection, dns_cache = 1.1 * float(values["LOE_MAX_CONNECTION_SECONDS"]), 30
    assert DEPLOYMENT["minReadySeconds"] > longest_connection + dns_cache > dns_cache


def test_the_service_and_the_budget_select_the_replicas():
    labels = DEPLOYMENT["template"]["metadata"]["labels"]
    service = parsed("kubernetes/service.yaml")["spec"]
    budget = parsed("kubernetes/disruption-budget.yaml")["spec"]
    assert service["selector"] == budget["selector"]["matchLabels"] == labels
    assert DEPLOYMENT["selector"]["matchLabels"] == labels
    assert DEPLOYMENT["replicas"] > budget["maxUnavailable"]
    ports = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
    assert ports[service["ports"][0]["targetPort"]] == int(IMAGE_SETTINGS["LOE_PORT"])
