"""The limit on how much a compressed table may hold, so that a small file never costs much."""

from pathlib import Path

from loe_serve.errors import DataError


def check_unpacked_size(path: Path, size: int, *, times: int = 1000, free_mib: int = 256) -> None:
    """Refuse content of `size` bytes if it is over `free_mib` and over `times` the file's size."""
    if size > free_mib << 20 and size > times * path.stat().st_size:
        raise DataError(
            f"the file unpacks to over {free_mib} MiB and over {times:,} times its size, which is "
            "the limit; leave out columns of long repeated text, or save it as plain CSV"
        )
