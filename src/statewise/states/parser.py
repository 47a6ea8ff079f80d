"""Text into expressions. Python's `ast` finds the shape, and only the nodes named here are accepted."""

import ast
import difflib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from statewise.exceptions import StatewiseError, quiet_parsing
from statewise.states.expression import Expression, column

MAX_LENGTH = 10_000
MAX_DEPTH = 60
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Function:
    """How a function is called: its series, then its settings with their defaults (None where one is needed)."""

    series: tuple[str, ...]
    settings: tuple[tuple[str, float | None], ...] = ()

    def usage(self, name: str) -> str:
        settings = [setting if default is None else f"{setting}={default:g}" for setting, default in self.settings]
        return f"{name}({', '.join([*self.series, *settings])})"


_WINDOW = Function(("x",), (("length", None),))
_SOIL = Function(("rain", "pet"), (("capacity", None),))
_SNOW = Function(("rain", "temp"), (("melt", 3.0), ("cover", 100.0), ("spread", 0.0)))
FUNCTIONS = {
    **dict.fromkeys(("log", "log1p", "sqrt", "exp", "abs", "tanh", "sin", "cos"), Function(("x",))),
    **dict.fromkeys(("minimum", "maximum"), Function(("x", "y"))),
    **dict.fromkeys(("sum", "mean", "min", "max", "ema", "route"), _WINDOW),
    "drain": Function(("x",), (("capacity", None),)),
    **dict.fromkeys(("soil", "runoff"), _SOIL),
    **dict.fromkeys(("snowpack", "snowmelt", "liquid"), _SNOW),
    "season": Function((), (("peak", 0.0),)),
    "daytime": Function((), (("peak", 12.0),)),
    "time": Function(()),
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_NAMES = re.compile(r"`(?P<quoted>(?:[^`]|``)+)`|\"[^\"]*\"|'[^']*'|(?<![\w.])(?P<word>[^\W\d]\w*)")


class Source:
    """One piece of text, split into a Python syntax tree and the names that it uses.

    Every name is swapped for a placeholder first, because Python would refuse those with spaces, and would quietly
    change others, such as µ.
    """

    def __init__(self, text: str, where: Mapping[str, Expression] | None = None) -> None:
        if not isinstance(text, str):
            raise StatewiseError(f"A state or formula must be text, such as 'sum(rain, 7)', not {text!r}.")
        if len(text) > MAX_LENGTH:
            raise StatewiseError(f"An expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        self.text, self.where = text, where or {}
        self._names: dict[str, str] = {}
        plain = " ".join(_NAMES.sub(self._placeholder, text).split())
        if "#" in plain:
            raise self.error("it cannot hold a '#'. Put a column name with unusual characters in `backticks`")
        try:
            with quiet_parsing():
                self.root = ast.parse(plain, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error(
                "check its brackets and operators. Put a column name with spaces or symbols in `backticks`"
            ) from None

    def _placeholder(self, match: re.Match[str]) -> str:
        if not (match["quoted"] or match["word"]):
            return match[0]
        key = f"n{len(self._names)}"
        self._names[key] = match["word"] or match["quoted"].replace("``", "`")
        return f" {key} "

    def error(self, cause: str) -> StatewiseError:
        shown = self.text if len(self.text) < 200 else self.text[:200] + "..."
        return StatewiseError(f"Cannot read {shown!r}: {cause}.")

    def name(self, node: ast.AST) -> str | None:
        """The name that a node spells, if it is one."""
        return self._names.get(node.id) if isinstance(node, ast.Name) else None

    def expression(self, node: ast.AST, depth: int = 0) -> Expression:
        """The expression that a node stands for."""
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        if name := self.name(node):
            return Expression("named", (self.where[name],), (name,)) if name in self.where else column(name)
        match node:
            case ast.Constant():
                return Expression("number", settings=(self._number(node),))
            case ast.UnaryOp(op=ast.USub()):
                return Expression("negative", (self.expression(node.operand, depth + 1),))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                sides = tuple(self.expression(side, depth + 1) for side in (node.left, node.right))
                return Expression(_OPERATORS[type(node.op)], sides)
            case ast.BinOp(op=ast.BitXor()):
                raise self.error("write a power as x ** 2")
            case ast.Subscript():
                lagged = self.expression(node.value, depth + 1).lagged(self._lag(node.slice))
                if max([int(lagged.settings[0]), *lagged.lags_of()]) > MAX_STEPS:
                    raise self.error(f"a lag may be at most {MAX_STEPS:,} steps")
                return lagged
            case ast.Call() if name := self.name(node.func):
                return self._call(name, node, depth)
        raise self.error("only columns, lags such as x[t-1], numbers, + - * / ** and the listed functions are allowed")

    def _number(self, node: ast.AST) -> float:
        match node:
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return -self._number(node.operand)
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return float(value)
            case ast.Constant(value=str()):
                raise self.error("expected a number. Put a column name in `backticks`, not in quotes")
        raise self.error("expected a finite number")

    def _lag(self, node: ast.AST) -> int:
        match node:
            case ast.Name() if self.name(node) == "t":
                return 0
            case ast.BinOp(op=ast.Sub(), right=ast.Constant(value=int(steps))) if self.name(node.left) == "t":
                return steps
            case ast.BinOp(op=ast.Add()):
                raise self.error("a model cannot look ahead. Write a lag as x[t] or x[t-2]")
        raise self.error("write a lag as x[t] or x[t-2], in whole steps")

    def _call(self, name: str, node: ast.Call, depth: int) -> Expression:
        if name not in FUNCTIONS:
            close = difflib.get_close_matches(name, FUNCTIONS, 1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise self.error(f"there is no function {name!r}. {hint}The functions are {', '.join(FUNCTIONS)}")
        function = FUNCTIONS[name]
        slots = [*function.series, *(setting for setting, _ in function.settings)]
        given = dict(zip(slots, node.args, strict=False))
        given |= {self._names.get(item.arg or "", ""): item.value for item in node.keywords}
        needed = {*function.series, *(setting for setting, default in function.settings if default is None)}
        if len(given) != len(node.args) + len(node.keywords) or not needed <= given.keys() <= set(slots):
            raise self.error(f"call it as {function.usage(name)}")
        settings = [
            self._setting(name, setting, given[setting]) if setting in given else default or 0.0
            for setting, default in function.settings
        ]
        series = tuple(self.expression(given[slot], depth + 1) for slot in function.series)
        return Expression(name, series, tuple(settings))

    def _setting(self, name: str, setting: str, node: ast.AST) -> float | str:
        if setting == "length" and isinstance(node, ast.Constant) and isinstance(node.value, str):
            if not _is_duration(node.value):
                raise self.error(f'{node.value!r} is not a duration such as "30D", "6h" or "15min"')
            return node.value
        value = self._number(node)
        if setting != "peak" and (value < 0 or (value == 0 and setting in ("length", "capacity"))):
            raise self.error(f"the {setting} of {name} must be above zero")
        if name in ("sum", "mean", "min", "max") and (value != math.floor(value) or value > MAX_STEPS):
            raise self.error(f"a window is a whole number of steps, at most {MAX_STEPS:,}, or a duration")
        return value


def duration(text: str) -> pd.Timedelta:
    """A length of time, such as "30D"."""
    with quiet_parsing():  # pandas still reads "30d" and "6H", but complains
        return pd.Timedelta(text)


def _is_duration(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"[\d.]+ ?[A-Za-z]+", text)) and duration(text) > pd.Timedelta(0)
    except (ValueError, OverflowError):
        return False


def parse(text: str, where: Mapping[str, Expression] | None = None) -> Expression:
    """Read one expression. `where` holds the named expressions that it may use.

    >>> str(parse("log1p(sum(rain,7))[t-1]"))
    'log1p(sum(rain, 7))[t-1]'
    """
    source = Source(text, where)
    return source.expression(source.root)


def definitions(where: Mapping[str, str] | None) -> dict[str, Expression]:
    """Read named expressions. Each may use those before it."""
    if not (where is None or (isinstance(where, Mapping) and all(isinstance(name, str) for name in where))):
        raise StatewiseError(f"where must be a dict of names and expressions, not {where!r}.")
    named: dict[str, Expression] = {}
    for name, text in (where or {}).items():
        named[name] = parse(text, named)
        if _depth(named[name]) > MAX_DEPTH:
            raise StatewiseError(f"The definition of {name!r} is nested more than {MAX_DEPTH} deep. Simplify it.")
        if sum(1 for _ in zip(named[name].walk(), range(MAX_LENGTH), strict=False)) == MAX_LENGTH:
            raise StatewiseError(f"The definition of {name!r} has more than {MAX_LENGTH:,} parts. Simplify it.")
    return named


def _depth(expression: Expression) -> int:
    level, depth = [expression], -1
    while level:
        level, depth = list({id(part): part for one in level for part in one.arguments}.values()), depth + 1
    return depth


def refuse_shadow(named: Collection[str], output: str) -> None:
    """Refuse a definition that takes the output's name, and so would change its lags but not what is predicted."""
    if output in named:
        raise StatewiseError(
            f"where cannot redefine the output, {output}. Choose another name, or for its log pass transform='log'."
        )


def refuse_leak(expression: Expression, outputs: Collection[str]) -> None:
    """Refuse an expression that reads an output at the very step that is being predicted."""
    if 0 in expression.lags_of(outputs):
        raise StatewiseError(
            f"{expression} reads the output at the step being predicted, which would leak the answer. "
            f"Lag it, as in {expression.lagged(1)}."
        )
