"""The expression language that serves ESDP states and gate predictors."""

from statewise.states.expression import Expression, column, quote
from statewise.states.parser import Source, definitions, parse, refuse_leak, refuse_shadow
from statewise.states.program import Program

__all__ = ["Expression", "Program", "Source", "column", "definitions", "parse", "quote", "refuse_leak", "refuse_shadow"]
