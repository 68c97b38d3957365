"""TLS, mutual TLS and bearer tokens."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from loe_serve import Client, DataError
from tests.service.support import (
    APPLICANT,
    eventually,
    free_port,
    is_serving,
    refusal,
    running,
    small_model,
)


def certify(folder, name, authority=None):
    """Write NAME.pem and NAME.key, signed by `authority` or else as a new authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = authority or (subject, key)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(authority is None, None), critical=True)
        .add_extension(loopback, critical=False)
        .sign(signer, hashes.SHA256())
    )
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    plain = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / f"{name}.key").write_bytes(plain)
    return subject, key


@pytest.fixture
def pair(tmp_path):
    authority = certify(tmp_path, "ca")
    for name in ("server", "branch"):
        certify(tmp_path, name, authority)
    certify(tmp_path, "stranger")
    return lambda name: {"tls_cert": tmp_path / f"{name}.pem", "tls_key": tmp_path / f"{name}.key"}


def with_tokens(tmp_path, text, **settings):
    (tokens := tmp_path / "tokens").write_text(text)
    return running(small_model(), tmp_path / "audit.db", tokens_file=tokens, **settings)


@pytest.mark.parametrize("token", ["", "wrong", "t-we"])
def test_every_method_needs_a_token_and_health_does_not(tmp_path, token):
    with (
        with_tokens(tmp_path, "web t-web") as service,
        Client(service.address, token=token) as client,
    ):
        errors = [
            refusal(client.decide, APPLICANT),
            refusal(client.decide_batch, [APPLICANT]),
            refusal(list, client.decide_stream([APPLICANT])),
            refusal(client.find_recourse, APPLICANT),
            refusal(client.get_model),
        ]
        assert is_serving(service.address)
    assert {error.status for error in errors} == {"UNAUTHENTICATED"}
    assert service.records() == []


@pytest.mark.parametrize(
    "text", ["# ours\nweb t-web\n\napp t-app=\n", 'web="t-web"\napp = "t-app="']
)
def test_a_token_names_the_caller_and_scopes_its_request_ids(tmp_path, pair, text):
    ca = tmp_path / "ca.pem"
    with (
        with_tokens(tmp_path, text, **pair("server")) as service,
        Client(service.address, token="t-web", tls_ca=ca) as web,
        Client(service.address, token="t-app=", tls_ca=ca) as app,
    ):
        first = web.decide(APPLICANT, request_id="r")
        assert app.decide(APPLICANT, request_id="r").decision_id != first.decision_id
        assert web.decide(APPLICANT, request_id="r") == first
        app.decide_batch([{}])
        list(web.decide_stream([APPLICANT]))
        assert refusal(service.client.get_model).status == "UNAVAILABLE"  # it has no TLS
    assert [record["caller"] for record in service.records()] == ["web", "app", "app", "web"]


def test_mutual_tls_admits_and_names_certified_callers(tmp_path, pair):
    ca, health_port = tmp_path / "ca.pem", free_port()
    settings = pair("server") | {"tls_client_ca": ca, "health_port": health_port}
    with running(small_model(), tmp_path / "audit.db", **settings) as service:
        with Client(service.address, tls_ca=ca, **pair("branch")) as client:
            client.decide(APPLICANT)
        for own in ({}, pair("stranger")):
            with Client(service.address, tls_ca=ca, **own) as client:
                assert refusal(client.decide, APPLICANT).status == "UNAVAILABLE"
        with Client(f"127.0.0.1:{health_port}") as client:
            assert refusal(client.decide, APPLICANT).status == "UNIMPLEMENTED"
        for address, code in ((f"127.0.0.1:{health_port}", 0), (service.address, 1)):
            probe = [sys.executable, "-m", "loe_serve.service.probe", address]
            assert subprocess.run(probe, capture_output=True).returncode == code
    assert [record["caller"] for record in service.records()] == ["branch"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "holds no token"),
        ("secret", "expected lines of NAME TOKEN"),
        ('web = ""', "entry 1 needs"),
        ("web secret\napp secret", "entry 2 has the token of another caller"),
    ],
)
def test_a_bad_tokens_file_is_refused_without_quoting_it(tmp_path, text, said):
    with pytest.raises(DataError, match=said) as caught, with_tokens(tmp_path, text):
        pass
    assert "secret" not in str(caught.value)


def test_a_key_of_another_certificate_is_refused(tmp_path, pair):
    mixed = pair("server") | {"tls_key": tmp_path / "branch.key"}
    with (
        pytest.raises(DataError, match="not a PEM certificate and its plain key"),
        running(small_model(), tmp_path / "audit.db", **mixed),
    ):
        pass


def failing(service, kind):
    return service.server.runtime.samples()["loe_reload_failing", kind]


def reloads(service, kind):
    return service.server.runtime.samples()["loe_credential_reloads", kind, "loaded"]


def test_tokens_are_reloaded_and_a_bad_file_keeps_the_old_ones(tmp_path):
    with (
        with_tokens(tmp_path, "web t-old", reload_seconds=0.01) as service,
        Client(service.address, token="t-old") as old,
        Client(service.address, token="t-new") as new,
    ):
        (tmp_path / "tokens").write_text("")
        eventually(lambda: failing(service, "tokens"))
        old.decide(APPLICANT)
        (tmp_path / "tokens").write_text("app t-new")
        eventually(lambda: not failing(service, "tokens"))
        new.decide(APPLICANT)
        assert refusal(old.decide, APPLICANT).status == "UNAUTHENTICATED"
    assert [record["caller"] for record in service.records()] == ["web", "app"]


def test_certificates_and_client_authorities_are_reloaded(tmp_path, pair):
    (renewed := tmp_path / "renewed").mkdir()
    authority = certify(renewed, "ca")
    for name in ("server", "branch"):
        certify(renewed, name, authority)
    ca = tmp_path / "ca.pem"
    settings = pair("server") | {"tls_client_ca": ca, "reload_seconds": 0.01}
    new_pair = {"tls_cert": renewed / "branch.pem", "tls_key": renewed / "branch.key"}
    with running(small_model(), tmp_path / "audit.db", **settings) as service:
        (renewed / "server.pem").replace(tmp_path / "server.pem")
        eventually(lambda: failing(service, "tls"))  # the key is still the old one
        with Client(service.address, tls_ca=ca, **pair("branch")) as connected:
            connected.decide(APPLICANT)
            ca.write_bytes((renewed / "ca.pem").read_bytes())
            (renewed / "server.key").replace(tmp_path / "server.key")
            eventually(lambda: reloads(service, "tls"))
            connected.decide(APPLICANT)
        with Client(service.address, tls_ca=ca, **new_pair) as client:
            client.decide(APPLICANT)
        with Client(service.address, tls_ca=ca, **pair("branch")) as client:
            assert refusal(client.decide, APPLICANT).status == "UNAVAILABLE"
