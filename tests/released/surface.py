"""The public Python names and the command line, as data."""

import inspect
from importlib import import_module

from typer.main import get_command

from loe_serve.cli.main import app

MODULES = ("loe_serve", "loe_serve.interpret", "loe_exporters")
# The methods that the manual lists. The others are private.
_LEAGUE = ("fit", "predict", "save", "assign", "explain", "surrogate_quality", "revise")
METHODS = {
    "Advisor": ("reasons", "recourse"),
    "Client": ("decide", "decide_batch", "decide_stream", "find_recourse", "get_model", "close"),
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
    """For each callable and command, its `positional`, `named` and `required` arguments."""
    return dict([*_python_names(), *_commands("loe", get_command(app))])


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
    required = [n for n, p in enumerate(arguments) if p.required]
    required += [p.opts[0] for p in options if p.required]
    yield path, {"positional": list(range(len(arguments))), "named": named, "required": required}
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", child)
