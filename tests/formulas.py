"""Random formulas, and rows whose operands are awkward: missing, special, zero, huge and tiny."""

from loe_serve.lending.policy.formulas import Formula
from loe_serve.model.features import Feature, Kind, Profile

INPUTS = (
    Feature("a", Kind.NUMBER, profile=Profile(1, (), (-5.0, 5.0), (1, 2)), forgiving=True),
    Feature("b c", Kind.NUMBER, (-7.0,), (), Profile(1, (1,), (0.0, 9.0), (1, 2)), forgiving=True),
    Feature("d", Kind.NUMBER, (0.0,), (), Profile(1, (1,), (1.0, 9.0), (1, 2)), forgiving=True),
    Feature("home", Kind.CATEGORY, (), ("own", "rent"), Profile(1, (1, 1)), forgiving=True),
)
BY_NAME = {feature.name: feature for feature in INPUTS}
EXTREMES = (1e308, -1e308, 5e-324, 1e-200)


def parsed(text):
    return Formula("x", text).expression(BY_NAME)


def random_formula(rng, depth=3):
    """The text of a formula that reads at least one input. `rng` is a `random.Random`."""
    while not Formula("x", text := _number(rng, depth)).names:
        pass
    return text


def random_rows(rng, count, extremes=EXTREMES):
    def number():
        ordinary = rng.uniform(-10, 10) * 10 ** rng.randint(-3, 5)
        return rng.choice([ordinary] * 12 + [None, 0.0, -0.0, -7.0, 1.0, 0.1, *extremes])

    return [
        {"a": number(), "b c": number(), "d": number()}
        | {"home": rng.choice(["own", "rent", " Rent", "boat", None])}
        for _ in range(count)
    ]


def _number(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(["a", "`b c`", "d"] * 2 + ["0", "1", "0.1", "-2.5", "12"])
    x, y = _number(rng, depth - 1), _number(rng, depth - 1)
    return rng.choice(
        [
            *(f"({x} {sign} {y})" for sign in "+-*//"),
            f"(1 / {x} * {y})",
            f"(-{x})",
            f"abs({x})",
            f"min({x}, {y})",
            f"max({x}, {y}, 0)",
            f"coalesce({x}, {y})",
            f"({x} if {_test(rng, depth - 1)} else {y})",
        ]
    )


def _test(rng, depth):
    if depth and rng.random() < 0.4:
        x, y = _test(rng, depth - 1), _test(rng, depth - 1)
        return rng.choice([f"({x} and {y})", f"({x} or {y})", f"(not {x})"])
    if rng.random() < 0.25:
        return rng.choice(["home == 'rent'", '"OWN" != home'])
    sign = rng.choice(["<", "<=", ">", ">=", "==", "!="])
    return f"{_number(rng, min(depth, 1))} {sign} {_number(rng, 0)}"
