"""Formulas: an output as a sum of regressors, each times a constant or a function of states."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from statewise.exceptions import StatewiseError
from statewise.states import Expression, Source, quote, refuse_leak

MAX_STATES = 3
MAX_TERMS = 200
ONE = Expression("number", settings=(1.0,))


@dataclass(frozen=True)
class Term:
    """A regressor, and the states that drive its parameter."""

    regressor: Expression
    states: tuple[Expression, ...] = ()

    def __str__(self) -> str:
        regressor = self.regressor.bracketed(2)
        if not self.states:
            return regressor
        parameter = f"f({', '.join(map(str, self.states))})"
        return parameter if self.regressor == ONE else f"{parameter} * {regressor}"


@dataclass(frozen=True)
class Formula:
    """One equation of a model."""

    output: str
    terms: tuple[Term, ...]

    def __str__(self) -> str:
        return f"{quote(self.output)} ~ {' + '.join(map(str, self.terms))}"

    @property
    def regressors(self) -> tuple[Expression, ...]:
        return tuple(term.regressor for term in self.terms)

    @property
    def states(self) -> tuple[Expression, ...]:
        """Each state once, in order of appearance."""
        return tuple(dict.fromkeys(state for term in self.terms for state in term.states))

    @property
    def structure(self) -> dict[str, tuple[str, ...]]:
        """The states behind each regressor's parameter."""
        return {str(term.regressor): tuple(map(str, term.states)) for term in self.terms}

    def linear(self) -> "Formula":
        """The same regressors, with constant parameters."""
        return Formula(self.output, tuple(Term(regressor) for regressor in self.regressors))

    def refuse_leaks(self, outputs: Collection[str]) -> None:
        for expression in (*self.regressors, *self.states):
            refuse_leak(expression, outputs)


def parse_formula(text: str, where: Mapping[str, Expression] | None = None) -> Formula:
    """Read a formula.

    >>> parse_formula("y ~ f(u[t-1]) * y[t-1] + u[t] + 1").structure
    {'y[t-1]': ('u[t-1]',), 'u[t]': (), '1': ()}
    """
    sides = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*)", text, re.DOTALL) if isinstance(text, str) else None
    if not (sides and sides[1].strip() and sides[2].strip()):
        raise StatewiseError(f"Cannot read {text!r}: a formula looks like 'y ~ f(s[t-1]) * y[t-1] + u[t]'.")
    left, right = Source(sides[1].strip()), Source(sides[2].strip(), where)
    output = left.expression(left.root)
    if output.kind == "lag" and output.settings == (0,):
        output = output.arguments[0]
    if output.kind != "column":
        raise left.error("the left of a formula must be one column. To model its log, pass transform='log'")
    nodes, node = [], right.root
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        nodes.append(node.right)
        node = node.left
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and node.col_offset == 0:
        raise right.error("join terms with +, since each parameter finds its own sign. Put a difference in brackets")
    if len(nodes) >= MAX_TERMS:
        raise right.error(f"a formula may have at most {MAX_TERMS} terms")
    formula = Formula(str(output.settings[0]), tuple(_term(right, part) for part in [node, *reversed(nodes)]))
    if len(set(formula.regressors)) < len(formula.terms):
        twice = next(regressor for regressor in formula.regressors if formula.regressors.count(regressor) > 1)
        raise right.error(f"{twice} is a regressor twice. Give it one parameter, with all of its states")
    formula.refuse_leaks([formula.output])
    return formula


def _term(source: Source, node: ast.expr) -> Term:
    factors: list[ast.expr] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        factors.insert(0, node.right)
        node = node.left
    factors.insert(0, node)
    calls = [part for part in factors if isinstance(part, ast.Call) and source.name(part.func) == "f"]
    series = [source.expression(part, len(factors) - 1) for part in factors if part not in calls] or [ONE]
    regressor = series[0]
    for factor in series[1:]:
        regressor = Expression("*", (regressor, factor))
    states = tuple(source.expression(argument) for call in calls for argument in call.args)
    if len(calls) > 1 or any(call.keywords for call in calls):
        raise source.error("a term has one parameter, written f(state, ...) * regressor")
    if len(states) > MAX_STATES or len(set(states)) < len(states):
        raise source.error(f"a parameter may depend on up to {MAX_STATES} states, each named once")
    if regressor.kind == "number" and regressor != ONE:
        raise source.error("the only number that is a term is 1, the baseline")
    return Term(regressor, states)
