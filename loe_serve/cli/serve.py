"""`loe serve`."""

import signal
from pathlib import Path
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
    import asyncio

    import uvloop

    from loe_serve.model.model import load
    from loe_serve.service.server import serving, tune_process

    name, model = model_file.stem, load(model_file)

    async def until_stopped() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(name, model, audit, host=host, port=port) as address:
            print(plain(f"{name} ({model.digest[:12]}) listening on {address}"), flush=True)
            await stop.wait()

    tune_process()
    uvloop.run(until_stopped())
