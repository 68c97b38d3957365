"""`loe serve`."""

import signal
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from loe_serve.cli.output import plain


def serve(
    model_file: Annotated[Path, typer.Argument(help="Its name, less the suffix, is the model's.")],
    audit: Annotated[
        str, typer.Option(metavar="FILE", help="The audit log. It is created if it is new.")
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 50051,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Answer gRPC calls with audited decisions, until SIGTERM or Ctrl-C."""
    from loe_serve.model.model import load
    from loe_serve.service.server import avoid_needless_preemption, serving

    name, model = model_file.stem, load(model_file)
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    avoid_needless_preemption()
    with serving(name, model, audit, host=host, port=port) as address:
        print(plain(f"{name} ({model.digest[:12]}) listening on {address}"), flush=True)
        # A signal that lands on another thread is handled only when this one wakes.
        while not stop.wait(0.2):
            pass
