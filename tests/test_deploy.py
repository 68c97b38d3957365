"""The image's dependency list and the manifests, checked against the code that they run."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import distribution, requires

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from loe_serve import Client
from loe_serve.audit.checkpoints import write_key_pair
from loe_serve.service.processes.prometheus import exposing
from loe_serve.service.runtime.settings import Settings
from tests.conftest import ROOT
from tests.service.support import APPLICANT, free_port, run_sql, running, scrape, small_model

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
        serve += ["--port", "0", "--http-port", "0", "--metrics-port", str(free.getsockname()[1])]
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
    run("loe_serve", "audit", "releases", *audit)
    run("loe_serve.audit.notice")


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
    ports = IMAGE_SETTINGS["LOE_PORT"], IMAGE_SETTINGS["LOE_HTTP_PORT"]
    assert published == [f"127.0.0.1:{port}:{port}" for port in ports]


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
    assert ports[service["ports"][1]["targetPort"]] == int(IMAGE_SETTINGS["LOE_HTTP_PORT"])


def manifests(kind):
    files = sorted(DEPLOY.glob("kubernetes/*.yaml"))
    found = [one for file in files for one in yaml.safe_load_all(file.read_text())]
    return {one["metadata"]["name"]: one["spec"] for one in found if one["kind"] == kind}


JOBS = {name: job["jobTemplate"]["spec"]["template"] for name, job in manifests("CronJob").items()}
ALERTS = parsed("prometheus/alerts.yaml")["groups"]


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_job_is_confined_like_a_replica_but_gets_no_calls(job):
    (container,) = job["spec"]["containers"]
    assert job["spec"]["securityContext"] == POD["securityContext"]
    for key in ("image", "securityContext"):
        assert container[key] == CONTAINER[key]
    selector = manifests("Service")["loe-serve"]["selector"]
    assert not selector.items() <= job["metadata"]["labels"].items()


def test_the_network_policies_cover_every_pod_and_keep_the_health_port_closed():
    policies = manifests("NetworkPolicy")
    ingress, egress = policies["loe-serve-ingress"], policies["loe-serve-egress"]
    assert ingress["podSelector"] == DEPLOYMENT["selector"]
    assert all(rule["from"] for rule in ingress["ingress"])
    opened = {port["port"] for rule in ingress["ingress"] for port in rule["ports"]}
    assert opened == {port["name"] for port in CONTAINER["ports"]} - {"health"}
    (selector,) = egress["podSelector"]["matchExpressions"]
    for pod in (DEPLOYMENT["template"], *JOBS.values()):
        assert pod["metadata"]["labels"][selector["key"]] in selector["values"]


@pytest.fixture
def run_job(as_in_the_image, tmp_path):
    """Runs a job's own script on `audit.db`, with the image's packages and with local mounts."""

    def run(name):
        (container,) = JOBS[name]["spec"]["containers"]
        (script,) = container["args"]
        for mount in container.get("volumeMounts", ()):
            (tmp_path / mount["name"]).mkdir(exist_ok=True)
            script = script.replace(mount["mountPath"], str(tmp_path / mount["name"]))
        site = as_in_the_image["cwd"]
        loe = f'loe() {{ PYTHONPATH={site} {sys.executable} -S -m loe_serve "$@"; }}\n'
        env = os.environ | IMAGE_SETTINGS | {"LOE_AUDIT": str(tmp_path / "audit.db")}
        command = [*container["command"], loe + script]
        options = as_in_the_image | {"env": env}
        return subprocess.run(command, capture_output=True, check=False, **options)

    return run


def test_the_checkpoint_job_notices_records_removed_since_its_last_run(run_job, tmp_path):
    (tmp_path / "key").mkdir()
    write_key_pair(tmp_path / "key" / "audit.key", tmp_path / "audit.pub")
    with running(small_model(), tmp_path / "audit.db") as service:
        service.client.decide(APPLICANT)
    for _ in range(2):
        done = run_job("loe-checkpoint")
        assert done.returncode == 0, done.stderr
    signed = {path: path.read_text() for path in (tmp_path / "checkpoints").iterdir()}
    run_sql(tmp_path / "audit.db", "DELETE FROM payloads; DELETE FROM events; DELETE FROM records")
    done = run_job("loe-checkpoint")
    assert done.returncode == 1
    assert "checkpoint" in done.stdout
    assert {path: path.read_text() for path in (tmp_path / "checkpoints").iterdir()} == signed


def test_the_monitoring_job_fails_when_the_applicants_change(
    run_job, loan_model, loan_book, tmp_path
):
    applicants = json.loads(loan_book.drop(columns="outcome")[:500].to_json(orient="records"))
    with running(loan_model, tmp_path / "audit.db") as service:
        for rows, status in ((applicants, 0), (applicants[:1] * 2000, 1)):
            service.client.decide_batch(rows)
            done = run_job("loe-monitor")
            assert done.returncode == status, done.stderr
            assert loan_model.digest in json.dumps(json.loads(done.stdout))


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.parametrize(("verb", "file"), [("check", "alerts.yaml"), ("test", "alerts.test.yaml")])
def test_promtool_accepts_the_alerts(verb, file):
    subprocess.run(["promtool", verb, "rules", DEPLOY / "prometheus" / file], check=True)


def test_each_alert_fires_in_a_unit_test_and_is_in_the_manual():
    names = {rule["alert"] for group in ALERTS for rule in group["rules"]}
    tests = parsed("prometheus/alerts.test.yaml")["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == names
    assert set(re.findall(r"`(Loe\w+)`", (ROOT / "docs/serve/deployment.md").read_text())) == names


def test_the_alerts_read_metrics_that_a_server_exposes(tmp_path):
    port = free_port()
    with running(small_model(), tmp_path / "audit.db", shadow=["loans=next"]) as service:
        service.client.decide(APPLICANT)
        with exposing(Settings(models="m", audit="a"), port, service.server.runtime.samples):
            exposed = scrape(port)
    expressions = " ".join(rule["expr"] for group in ALERTS for rule in group["rules"])
    assert set(re.findall(r"loe_\w+", expressions)) <= {name for name, *_ in exposed}
    (bound,) = re.findall(r"histogram_quantile.*?> ([\d.]+)", expressions, re.DOTALL)
    assert ("loe_request_seconds_bucket", bound, "Decide") in exposed
