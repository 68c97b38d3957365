import inspect

import pytest

from loe_serve import DataError
from loe_serve.cli.serving.serve import serve
from loe_serve.service.runtime.settings import Settings, read_settings

NEEDED = {"models": "m.loe", "audit": "audit.db"}


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "serve.toml").write_text('audit = "a"\nport = 1\nmax_pending = 1')
    for name, value in {"LOE_PORT": "2", "LOE_MAX_PENDING": "2", "LOE_MODELS": "m"}.items():
        monkeypatch.setenv(name, value)
    chosen = read_settings({"port": 3, "max_pending": None}, file)
    assert (chosen.audit, chosen.max_pending, chosen.port, chosen.models.name) == ("a", 2, 3, "m")


def test_every_setting_has_a_flag():
    flags = inspect.signature(serve).parameters.keys() - {"context", "settings"}
    assert flags == Settings.model_fields.keys()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"audit": None}, "^give --audit, or set LOE_AUDIT$"),
        ({"workers": 0}, "^setting workers: input should be greater than or equal to 1$"),
        ({"tls_cert": "c.pem"}, "^tls_cert and tls_key go together$"),
        ({"tls_client_ca": "ca.pem"}, "needs tls_cert"),
        ({"port": 9000, "metrics_port": 9000}, "must differ"),
        ({"host": "0.0.0.0"}, "--allow-unauthenticated"),
        ({"host": "::", "tls_cert": "c.pem", "tls_key": "c.key"}, "--allow-unauthenticated"),
    ],
)
def test_bad_settings_get_one_line(flags, said):
    with pytest.raises(DataError, match=said):
        read_settings(NEEDED | flags)


@pytest.mark.parametrize(("text", "said"), [("prot = 1", "no setting 'prot'"), ("[", "not TOML")])
def test_a_bad_file_is_named(tmp_path, text, said):
    (file := tmp_path / "serve.toml").write_text(text)
    with pytest.raises(DataError, match=f"serve.toml: .*{said}"):
        read_settings(NEEDED, file)
