"""Arithmetic on columns, such as "(north + south) / 2". It is parsed against a list of operations, never run."""

import ast
import re
from collections.abc import Callable, Mapping
from keyword import iskeyword
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError, quiet_parsing

MAX_LENGTH = 4000
MAX_DEPTH = 100

_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


def quoted(name: str) -> str:
    """A column's name as an expression."""
    return name if name.isascii() and name.isidentifier() and not iskeyword(name) else repr(name)


def columns_in(expression: str) -> list[str]:
    """The distinct columns that an expression reads."""
    names: dict[str, None] = {}
    _walk(_parse(expression), lambda name: names.setdefault(name) or 1.0, expression, 0)
    if not names:
        raise StatewiseError(f"{expression!r} names no column. In arithmetic, write the fourth column as column4.")
    return list(names)


def with_names(expression: str, names: Mapping[str, str]) -> str:
    """The expression with each column under its own heading, which a later file may have in another place."""

    class Rename(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            match node:
                case ast.Name(id=name) | ast.Constant(value=str(name)):
                    return ast.Name(quoted(names[name]))
            return self.generic_visit(node)

    return ast.unparse(Rename().visit(_parse(expression)))


def evaluate(expression: str, columns: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    """The value in each row. It is missing wherever one of its columns is."""
    return _walk(_parse(expression), columns.__getitem__, expression, 0)


def _refusal(expression: str) -> StatewiseError:
    return StatewiseError(
        f"Cannot read {expression[:80]!r}. Use columns, numbers, + - * / ** and brackets, with quotes around a name "
        f"that has spaces, in at most {MAX_LENGTH:,} characters and {MAX_DEPTH} levels."
    )


def _parse(expression: str) -> ast.expr:
    if len(expression) > MAX_LENGTH or "\\" in re.sub(r"\\[\\']", "", expression):
        raise _refusal(expression)
    try:
        with quiet_parsing():
            return ast.parse(re.sub(r"`([^`]*)`", lambda found: repr(found[1]), expression.strip()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _refusal(expression) from None


def _walk(node: ast.expr, column: Callable[[str], Any], expression: str, depth: int) -> Any:
    match node:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return column(name)
        case ast.Constant(value=int(number) | float(number)) if number < 1e300:
            return float(number)
        case ast.BinOp(op=operation) | ast.UnaryOp(op=operation) if type(operation) in _OPERATIONS:
            operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            if depth < MAX_DEPTH:
                values = [_walk(operand, column, expression, depth + 1) for operand in operands]
                with np.errstate(all="ignore"):
                    return _OPERATIONS[type(operation)](*values)
    raise _refusal(expression)
