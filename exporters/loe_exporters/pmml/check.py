"""Runs a document in pypmml's evaluator, which is a Java program."""

import atexit
import json
import os
import shutil
import subprocess
from functools import cache
from importlib import metadata
from typing import Any
from xml.etree import ElementTree

import numpy as np

from loe_exporters.input_probes import Table
from loe_exporters.parity import Answers
from loe_serve.errors import ExportError
from loe_serve.model.values import is_missing

_ROWS_PER_CALL = 10_000
_TYPES = {"double": np.float64, "integer": np.int64}


def evaluator_name() -> str | None:
    """The evaluator at hand, with its version. It is None if pypmml or Java is absent."""
    try:
        version = metadata.version("pypmml")
    except metadata.PackageNotFoundError:
        return None
    return f"pypmml {version}" if _working_java(_java_command()) else None


def run_pmml(document: str, table: Table) -> Answers:
    """Run a document from `to_pmml` on a table of inputs.

    The answers are named as the columns of `loe predict`, and a scorecard's reason codes follow
    them. A missing answer is NaN or None.
    """
    if evaluator_name() is None:
        raise ExportError("running PMML needs Java, and pypmml: pip install 'loe-serve[pmml]'")
    from py4j.protocol import Py4JError

    answers: list[dict[str, Any]] = []
    try:
        evaluator = _gateway().jvm.org.pmml4s.model.Model.fromString(document)
        for start in range(0, len(next(iter(table.values()))), _ROWS_PER_CALL):
            answers += json.loads(evaluator.predict(_as_json(table, start)))
    except Py4JError as error:
        cause = str(getattr(error, "java_exception", None) or error).splitlines()[0]
        raise ExportError(f"pypmml could not run the document: {cause}") from None
    return {
        field.attrib["displayName"]: np.array(
            [row.get(field.attrib["name"]) for row in answers],
            _TYPES.get(field.attrib["dataType"], object),
        )
        for field in ElementTree.fromstring(document).iterfind(".//{*}OutputField[@displayName]")
    }


def _as_json(table: Table, start: int) -> str:
    """Some rows with all their digits. pypmml's own way with a DataFrame keeps only ten."""
    columns = [column[start : start + _ROWS_PER_CALL].tolist() for column in table.values()]
    rows = (zip(table, values, strict=True) for values in zip(*columns, strict=True))
    return json.dumps([{n: v for n, v in row if v == "" or not is_missing(v)} for row in rows])


def _java_command() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return (home and shutil.which("java", path=f"{home}/bin")) or shutil.which("java")


@cache
def _working_java(command: str | None) -> bool:
    """Whether Java starts. macOS has a `java` command even when it has no Java."""
    if command is None:
        return False
    return subprocess.run([command, "-version"], capture_output=True).returncode == 0


@cache
def _gateway() -> Any:
    """Start the one JVM of this process. It ends when the process does, even if that is killed.

    pypmml's own launcher is not used, because its port takes commands from any local user.
    """
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

    jars = metadata.distribution("pypmml").locate_file("pypmml/jars")
    port, token, process = launch_gateway(
        classpath=f"{jars}/*",
        javaopts=["-XX:+UseSerialGC", "-Xss16m", "-Dfile.encoding=UTF-8"],
        java_path=_java_command(),
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
    )
    address = GatewayParameters(port=port, auth_token=token)
    gateway = JavaGateway(gateway_parameters=address, java_process=process)

    @atexit.register
    def stop() -> None:
        gateway.shutdown()
        process.kill()
        process.wait()

    return gateway
