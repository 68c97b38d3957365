"""`loe serve`: runs the decision service.

Every flag defaults to None, which means "not given". The service's `Settings` hold the real
defaults and check the values.
"""

import gc
import os
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.output import escaped
from loe_serve.service.runtime import limits


def _option(metavar: str, meaning: str, default: object = None) -> Any:
    """Declare an option whose help shows the default that `Settings` will apply."""
    return typer.Option(
        metavar=metavar, help=meaning if default is None else f"{meaning}  [default: {default}]"
    )


def serve(
    context: typer.Context,
    models: Annotated[
        Path | None,
        typer.Argument(
            metavar="MODEL_OR_FOLDER",
            help="A model file or a folder of them. A model is named after its file, less .loe.",
        ),
    ] = None,
    audit: Annotated[
        str | None, _option("FILE_OR_URL", "The audit log. It is created if it is new.")
    ] = None,
    settings: Annotated[Path | None, _option("FILE", "A TOML file of these settings.")] = None,
    default_model: Annotated[
        str | None, _option("NAME", "The model that answers a request which names none.")
    ] = None,
    approvers: Annotated[
        Path | None, _option("FOLDER", "Serve only models approved with these public keys.")
    ] = None,
    min_approvals: Annotated[
        int | None, _option("N", "How many different approvers a model needs.", 1)
    ] = None,
    host: Annotated[str | None, _option("HOST", "The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, _option("N", "The gRPC port. 0 picks a free one.", 50051)] = None,
    http_port: Annotated[
        int | None, _option("N", "Also take HTTP calls with JSON here. 0 picks a free port.")
    ] = None,
    workers: Annotated[int | None, _option("N", "Processes that share the ports.", 1)] = None,
    shadow: Annotated[
        list[str] | None,
        _option("CHAMPION=SHADOW", "Also decide with this model, for the log alone. Repeatable."),
    ] = None,
    challenger: Annotated[
        list[str] | None,
        _option("CHAMPION=CHALLENGER:SHARE", "Let this model answer a share of the subjects."),
    ] = None,
    tls_cert: Annotated[Path | None, _option("PEM", "The server's certificate chain.")] = None,
    tls_key: Annotated[Path | None, _option("PEM", "Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _option("PEM", "Require client certificates from this authority.")
    ] = None,
    tokens_file: Annotated[
        Path | None, _option("FILE", "Require a bearer token from these lines of NAME TOKEN.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool | None, typer.Option(help="Let anyone call, even beyond loopback.")
    ] = None,
    metrics_port: Annotated[int | None, _option("N", "Serve Prometheus metrics here.")] = None,
    health_port: Annotated[int | None, _option("N", "Serve plaintext health checks here.")] = None,
    reload_seconds: Annotated[
        float | None, _option("S", "How often to look for changed files; 0 for SIGHUP only.", 2)
    ] = None,
    drain_seconds: Annotated[
        float | None, _option("S", "How long calls may take to finish after SIGTERM.", 10)
    ] = None,
    max_connection_seconds: Annotated[
        float | None, _option("S", "Ask callers to reconnect after this long; 0 for never.", 300)
    ] = None,
    log_level: Annotated[str | None, _option("LEVEL", "info, warning or error.", "info")] = None,
    otlp_endpoint: Annotated[
        str | None, _option("URL", "Send OpenTelemetry spans to this OTLP/HTTP collector.")
    ] = None,
    max_pending: Annotated[
        int | None, _option("N", "Rows that may wait for the audit log.", limits.MAX_PENDING)
    ] = None,
    max_streams: Annotated[
        int | None, _option("N", "Streams that may be open at once.", limits.MAX_STREAMS)
    ] = None,
    max_bytes_in_flight: Annotated[
        int | None, _option("N", "Bytes of unanswered requests.", limits.MAX_BYTES_IN_FLIGHT)
    ] = None,
    max_batch_rows: Annotated[
        int | None, _option("N", "Rows in a batch.", limits.MAX_BATCH_ROWS)
    ] = None,
    max_message_bytes: Annotated[
        int | None, _option("N", "Bytes in a request or an answer.", limits.MAX_MESSAGE_BYTES)
    ] = None,
    max_text_characters: Annotated[
        int | None, _option("N", "Characters in a text value.", limits.MAX_TEXT_CHARACTERS)
    ] = None,
) -> None:
    """Answer gRPC and HTTP calls with audited decisions, until SIGTERM or Ctrl-C.

    Each setting may also come from the environment, as in LOE_MODELS and LOE_TLS_CERT. A flag
    overrides the environment, which overrides the settings file.
    """
    # Ignore SIGHUP until the server handles it as a reload: by default it ends the process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Silence gRPC's own log lines, which are not JSON. gRPC reads this variable on import.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # numpy would start a thread for each core, which deciding one row at a time never uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection during the imports slows the start by a fifth. The server turns it back on.
    gc.disable()

    from loe_serve.service.runtime.settings import read_settings

    flags = {name: value for name, value in context.params.items() if name != "settings"}
    chosen = read_settings(flags, settings)
    if chosen.workers == 1:
        from loe_serve.service.processes.process import run_alone

        run_alone(chosen, _announce)
    else:
        from loe_serve.service.processes.workers import run_workers

        run_workers(chosen, _announce)


def _announce(line: str) -> None:
    print(escaped(line), flush=True)
