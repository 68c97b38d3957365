"""Parses the formulas of `[derived]`, which are a small part of Python. Nothing is ever run."""

import ast
import difflib
import math
import re
import sys
import warnings
from collections.abc import Collection, Mapping
from itertools import pairwise

from loe_serve.errors import DataError
from loe_serve.model.expressions import FUNCTIONS, MAX_DEPTH, MAX_NODES, Expression, Operator
from loe_serve.model.features import Feature

MAX_CHARACTERS = 1_000

_OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator.ADD,
    ast.Sub: Operator.SUBTRACT,
    ast.Mult: Operator.MULTIPLY,
    ast.Div: Operator.DIVIDE,
    ast.Lt: Operator.LESS,
    ast.LtE: Operator.AT_MOST,
    ast.Gt: Operator.GREATER,
    ast.GtE: Operator.AT_LEAST,
    ast.Eq: Operator.EQUAL,
    ast.NotEq: Operator.NOT_EQUAL,
}
_ALLOWED = "a formula may use + - * /, abs, min, max, coalesce and `A if TEST else B`"
_TOKEN = re.compile(
    r"""(?P<name>`(?:[^`]|``)+`)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?P<stray>[`#\0])|(?P<blank>\s)"""
)


class Formula:
    """The formula of one derived feature. Making one checks its length and its syntax."""

    def __init__(self, feature: str, text: str) -> None:
        self._feature, self._text = feature, text.strip()
        if len(self._text) > MAX_CHARACTERS:
            raise self._error(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
        self._source = _TOKEN.sub(self._as_python, self._text)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._tree = ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            # Python reports a formula that ends too early at no place.
            at = error.offset - 1 if error.offset else len(self._text)
            raise self._error(error.msg, at) from None
        except (MemoryError, RecursionError):
            raise self._too_deep() from None

    @property
    def names(self) -> list[str]:
        """The columns and derived features that the formula mentions, each once."""
        return list(dict.fromkeys(map(self._name, self._name_nodes())))

    def check_names(self, known: Collection[str]) -> None:
        """Raise a DataError if the formula mentions a name that is not `known`."""
        for node in self._name_nodes():
            if (name := self._name(node)) not in known:
                folded = {other.casefold(): other for other in known}
                close = difflib.get_close_matches(name.casefold(), folded, n=1)
                hint = (
                    f"; did you mean {Expression(Operator.INPUT, name=folded[close[0]]).text}?"
                    if close
                    else ""
                )
                problem = f"{name!r} is neither a feature nor derived on an earlier line{hint}"
                raise self._fault(node, problem)

    def expression(self, features: Mapping[str, Feature]) -> Expression:
        """The typed tree. A derived feature among `features` is replaced by its own tree."""
        self.check_names(features)
        tree = self._number(self._tree, features, 1)
        if tree.depth > MAX_DEPTH:
            raise self._too_deep()
        if tree.size > MAX_NODES:
            raise self._error(
                f"it has more than the limit of {MAX_NODES} terms and operators, "
                "counting those of the derived features that it uses"
            )
        if not tree.inputs:
            raise self._error("it reads no input, so it is the same for every applicant")
        return tree

    def _number(self, node: ast.expr, features: Mapping[str, Feature], depth: int) -> Expression:
        """Convert a node that must give a number."""
        if depth > MAX_DEPTH:
            raise self._too_deep()

        def number(operand: ast.expr) -> Expression:
            return self._number(operand, features, depth + 1)

        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if abs(value) > sys.float_info.max:
                    raise self._fault(node, "the number is too large")
                return Expression(Operator.NUMBER, number=float(value))
            case ast.Name():
                feature = features[self._name(node)]
                if not feature.is_number:
                    problem = f'{feature.name!r} holds categories; test it with == "CATEGORY"'
                    raise self._fault(node, problem)
                return feature.expression or Expression(Operator.INPUT, name=feature.name)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return number(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = number(operand)
                if inner.operator is Operator.NUMBER:
                    return Expression(Operator.NUMBER, number=0.0 - inner.number)
                return Expression(Operator.NEGATE, (inner,))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return Expression(_OPERATORS[type(sign)], (number(left), number(right)))
            case ast.Call(func=ast.Name() as function, args=arguments, keywords=[]):
                return self._call(function, tuple(map(number, arguments)))
            case ast.IfExp(test=test, body=body, orelse=other):
                chosen = number(body)
                condition = self._test(test, features, depth + 1)
                return Expression(Operator.IF, (condition, chosen, number(other)))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                raise self._fault(node, "a test is not a number; write `1 if TEST else 0`")
            case ast.Constant(value=str()):
                raise self._fault(node, "text is not a number; a column's name goes in `backticks`")
            case _:
                raise self._fault(node, _ALLOWED)

    def _call(self, function: ast.Name, operands: tuple[Expression, ...]) -> Expression:
        if function.id not in FUNCTIONS:
            raise self._fault(function, f"there is no such function; {_ALLOWED}")
        own = Operator(function.id)
        if len(operands) != 1 if own is Operator.ABS else len(operands) < 2:
            wanted = "one value" if own is Operator.ABS else "two values or more"
            raise self._fault(function, f"{own} takes {wanted}")
        return Expression(own, operands)

    def _test(self, node: ast.expr, features: Mapping[str, Feature], depth: int) -> Expression:
        """Convert a node that must give true or false."""
        if depth > MAX_DEPTH:
            raise self._too_deep()
        match node:
            case ast.BoolOp(op=word, values=values):
                own = Operator.AND if isinstance(word, ast.And) else Operator.OR
                return Expression(own, tuple(self._test(v, features, depth + 1) for v in values))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Expression(Operator.NOT, (self._test(operand, features, depth + 1),))
            case ast.Compare(ops=signs) if all(type(sign) in _OPERATORS for sign in signs):
                pairs = zip(signs, pairwise([node.left, *node.comparators]), strict=True)
                tests = tuple(
                    self._comparison(_OPERATORS[type(sign)], sides, features, depth + 1)
                    for sign, sides in pairs
                )
                return Expression(Operator.AND, tests) if tests[1:] else tests[0]
            case _:
                raise self._fault(node, "a test compares values with < <= > >= == or !=")

    def _comparison(
        self,
        sign: Operator,
        sides: tuple[ast.expr, ast.expr],
        features: Mapping[str, Feature],
        depth: int,
    ) -> Expression:
        """Convert a comparison of two numbers, or of a category input with one category."""
        for column, literal in (sides, sides[::-1]):
            feature = features[self._name(column)] if isinstance(column, ast.Name) else None
            if feature and not feature.is_number and isinstance(literal, ast.Constant):
                if sign not in (Operator.EQUAL, Operator.NOT_EQUAL):
                    raise self._fault(column, "categories are compared with == or != only")
                is_value = isinstance(literal.value, str | int) or _is_finite(literal.value)
                category = feature.read(literal.value) if is_value else None
                if category not in feature.categories:
                    listed = ", ".join(map(repr, feature.categories[:6]))
                    more = ", ..." if feature.categories[6:] else ""
                    problem = f"{feature.name!r} has no such category; it has {listed}{more}"
                    raise self._fault(literal, problem)
                test = Expression(Operator.IS_CATEGORY, name=feature.name, category=str(category))
                return test if sign is Operator.EQUAL else Expression(Operator.NOT, (test,))
        return Expression(sign, tuple(self._number(side, features, depth) for side in sides))

    def _as_python(self, token: re.Match[str]) -> str:
        """Rewrite a token as Python of the same length, so that positions stay true."""
        if token["stray"]:
            problem = "a backtick has no partner" if token[0] == "`" else _ALLOWED
            raise self._error(problem, token.start())
        return "_" * len(token[0]) if token["name"] else " " if token["blank"] else token[0]

    def _name_nodes(self) -> list[ast.Name]:
        nodes = list(ast.walk(self._tree))
        functions = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
        return sorted(names, key=lambda node: node.col_offset)

    def _name(self, node: ast.Name) -> str:
        """A name as it was written. Python's own `id` has its Unicode form changed."""
        text = self._text[self._place(node.col_offset) : self._place(node.end_col_offset)]
        return text[1:-1].replace("``", "`") if text[0] == text[-1] == "`" else text

    def _place(self, offset: int | None) -> int:
        """Convert an offset in bytes, which is what `ast` gives, to one in characters."""
        return len(self._source.encode()[:offset].decode())

    def _fault(self, node: ast.expr, problem: str) -> DataError:
        return self._error(problem, self._place(node.col_offset))

    def _too_deep(self) -> DataError:
        return self._error(f"it is nested deeper than the limit of {MAX_DEPTH}")

    def _error(self, problem: str, at: int | None = None) -> DataError:
        place = ""
        if at is not None:
            rest = self._text[at:]
            shown = rest if len(rest) <= 20 else rest[:20] + "..."
            place = f", at character {at + 1} ({shown!r})" if rest else ", at its end"
        return DataError(f"the formula of {self._feature!r}{place}: {problem}")


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)
