"""The runtime on its own, called through a transport that is not gRPC."""

import asyncio
import json
from dataclasses import dataclass, field

from google.protobuf import json_format

from loe_serve.audit.locations import open_store
from loe_serve.service.runtime.identity import CertificateNames, identifier
from loe_serve.service.runtime.lifecycle import open_runtime
from loe_serve.service.runtime.settings import Settings
from tests.service.support import APPLICANT, refusal, small_model

REQUEST = json.dumps({"features": APPLICANT}).encode()


@dataclass
class JsonCall:
    token: str = ""
    names: CertificateNames = field(default_factory=CertificateNames)

    def headers(self):
        return [("authorization", f"Bearer {self.token}")]

    def certificate_names(self):
        return self.names

    def decode(self, kind, body):
        return json_format.Parse(body, kind())


def test_any_transport_gets_identity_audit_metrics_and_readiness(tmp_path):
    small_model().save(model := tmp_path / "loans.loe")
    (tokens := tmp_path / "tokens").write_text("web t-web")
    settings = Settings(models=model, audit=str(tmp_path / "audit.db"), tokens_file=tokens)
    states = []

    async def note(ready):
        states.append(ready)

    async def serve():
        async with open_runtime(settings) as runtime, runtime.running():
            await runtime.readiness.subscribe(note)
            answer = await runtime.handler.answer("Decide", JsonCall("t-web"), REQUEST)
            error = await runtime.handler.answer("Decide", JsonCall("wrong"), b"never parsed")
            return answer, error, runtime.samples()

    answer, error, samples = asyncio.run(serve())
    assert (answer.prediction, error.status) == ("good", "UNAUTHENTICATED")
    assert samples["loe_decisions", "loans"] == 1
    assert samples["loe_errors", "Decide", "UNAUTHENTICATED"] == 1
    assert samples["loe_request_seconds", "Decide", "sum"] > 0
    assert states == [True, False]
    with open_store(settings.audit) as store:
        (record,) = [record for record in store.records() if record.is_decision]
    assert (record.header.decision_id, record.header.caller) == (answer.decision_id, "web")


def test_a_certificate_names_the_caller_by_its_common_name_or_else_an_alternative():
    files = dict.fromkeys(("models", "audit", "tls_cert", "tls_key", "tls_client_ca"), "unread")
    identify = identifier(Settings(**files))
    assert identify(JsonCall(names=CertificateNames(["branch"], ["b.example"]))) == "branch"
    assert identify(JsonCall(names=CertificateNames([""], ["b.example", "c"]))) == "b.example"
    assert refusal(identify, JsonCall()).status == "UNAUTHENTICATED"
