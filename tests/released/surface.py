"""The public Python names, the command line, settings, policy keys and metrics, as data."""

import inspect
import re
from importlib import import_module

from typer.main import get_command

from loe_serve.cli.main import app
from loe_serve.lending.policy.config import PolicyConfig
from loe_serve.service.processes import prometheus
from loe_serve.service.runtime.settings import Settings

MODULES = ("loe_serve", "loe_serve.interpret", "loe_exporters")
# The methods that the manual lists. The others are private.
_LEAGUE = ("fit", "predict", "save", "assign", "explain", "surrogate_quality", "revise")
METHODS = {
    "Advisor": ("reasons", "recourse"),
    "Client": (
        *("decide", "decide_batch", "decide_columns", "decide_stream", "find_recourse"),
        *("get_model", "record_final_decision", "record_outcome", "close"),
    ),
    "Model": (
        *("predict", "predict_proba", "predict_action", "predict_score"),
        *("decide", "rule_text", "save"),
    ),
    "ScoreLoEClassifier": ("fit", "predict", "predict_proba", "predict_score", "save"),
    "LoEClassifier": (*_LEAGUE, "predict_proba"),
    "LoERegressor": _LEAGUE,
    "RuleLoEClassifier": ("fit", "predict", "predict_proba", "save"),
    "RuleLoERegressor": ("fit", "predict", "save"),
}
# Only the package makes these, so their constructors are private.
RESULTS = ("Model", "Interpretation")


def surface():
    """Each callable, command, file and metric, with its `positional`, `named` and `required`."""
    return dict([*_python_names(), *_commands("loe", get_command(app)), *_files(), *_metrics()])


def _python_names():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            is_called = callable(value) and not is_error and name not in RESULTS
            yield (
                path,
                _arguments(inspect.signature(value).parameters.values() if is_called else ()),
            )
            for method in METHODS.get(name, ()):
                _, *parameters = inspect.signature(getattr(value, method)).parameters.values()
                yield f"{path}.{method}", _arguments(parameters)


def _arguments(parameters):
    return {
        "positional": [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY],
        "named": [p.name for p in parameters],
        "required": [p.name for p in parameters if p.default is p.empty],
    }


def _commands(path, command):
    # An argument has no name that a user types, so it goes by its position.
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = [p for p in command.params if p not in arguments]
    named = [flag for p in options for flag in (*p.opts, *p.secondary_opts)]
    named += [f"{p.opts[0]}={own}" for p in options for own in _choices(p, command)]
    required = [n for n, p in enumerate(arguments) if p.required]
    required += [p.opts[0] for p in options if p.required]
    yield path, {"positional": list(range(len(arguments))), "named": named, "required": required}
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", child)


def _choices(option, command):
    """The values that an option's help lists, as in `--format <onnx|sql>`."""
    usage, _ = option.get_help_record(command.context_class(command))
    listed = re.search(r"[<\[]([\w-]+(?:\|[\w-]+)+)[>\]]", usage)
    return listed[1].split("|") if listed else []


def _files():
    """The keys of the policy file, and those of the server's settings."""
    for name, form in (("policy file", PolicyConfig), ("settings", Settings)):
        schema = form.model_json_schema()
        sections = [schema, *schema.get("$defs", {}).values()]
        # The sections' own names are private, so their keys are pooled.
        keys = sorted({key for section in sections for key in section.get("properties", ())})
        yield name, {"positional": [], "named": keys, "required": schema.get("required", [])}


def _metrics():
    """Each Prometheus metric, with its labels."""
    families = prometheus._COUNTERS | prometheus._GAUGES | prometheus._HISTOGRAMS
    for name, (_, labels) in families.items():
        yield f"metric {name}", {"positional": [], "named": labels, "required": []}
