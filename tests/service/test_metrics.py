from loe_serve.service.processes.prometheus import exposing
from loe_serve.service.runtime.settings import Settings
from tests.lending.support import GOOD, lender
from tests.service.support import APPLICANT, free_port, running, scrape


def test_rules_fallbacks_and_retries_are_counted(service):
    partial = {"income": 2000, "debt": 30, "housing": "own"}
    for _ in range(2):
        rule_id = service.client.decide(APPLICANT, request_id="r").rule.id
    service.client.decide_batch([partial, {}])
    list(service.client.decide_stream([partial]))
    port = free_port()
    with exposing(Settings(models="m", audit="a"), port, service.server.runtime.samples):
        samples = scrape(port)
    assert samples["loe_decisions_total", "loans"] == 3
    assert samples["loe_fallbacks_total", "loans"] == 2
    assert samples["loe_rules_fired_total", "full", "loans", rule_id] == 1
    assert samples["loe_retries_total",] == 1
    assert samples["loe_errors_total", "DecideBatch", "INVALID_ARGUMENT"] == 1
    assert samples["loe_request_seconds_count", "DecideStream"] == 1


def test_actions_are_counted(tmp_path):
    with running(lender(), tmp_path / "audit.db") as service:
        service.client.decide_batch([GOOD, GOOD, GOOD | {"income": 1000, "debt": 70}])
        samples = service.server.runtime.samples()
    counts = {key[-1]: count for key, count in samples.items() if key[0] == "loe_actions"}
    assert counts == {"approve": 2, "refer": 0, "decline": 1}
