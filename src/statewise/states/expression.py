"""Expressions of the state language, as trees that print themselves and know what they read."""

import keyword
from collections.abc import Collection, Iterator
from dataclasses import dataclass

# Binding strength, for printing no more brackets than are needed.
_STRENGTH = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "**": 4}
_ATOM = 5


@dataclass(frozen=True)
class Expression:
    """A causal function of a record's columns.

    `kind` is "column", "number", "lag", "named", an operator or the name of a function. `settings` holds what is
    not a series: a column's name, a number, a lag, the length of a window.
    """

    kind: str
    arguments: tuple["Expression", ...] = ()
    settings: tuple[float | str, ...] = ()

    def __str__(self) -> str:
        if self.kind in ("column", "named"):
            return quote(str(self.settings[0]))
        if self.kind == "number":
            return _setting(self.settings[0])
        if self.kind == "lag":
            return f"{self.arguments[0].bracketed(_ATOM)}[t{f'-{self.settings[0]}' if self.settings[0] else ''}]"
        if self.kind == "negative":
            return f"-{self.arguments[0].bracketed(_STRENGTH['negative'])}"
        if self.kind in _STRENGTH:
            (left, right), strength, power = self.arguments, _STRENGTH[self.kind], self.kind == "**"
            return f"{left.bracketed(strength + power)} {self.kind} {right.bracketed(strength + (not power))}"
        return f"{self.kind}({', '.join([*map(str, self.arguments), *map(_setting, self.settings)])})"

    def bracketed(self, strength: int = _ATOM) -> str:
        """The text, in brackets unless it binds at least as tightly as `strength`."""
        return str(self) if _STRENGTH.get(self.kind, _ATOM) >= strength else f"({self})"

    def walk(self) -> Iterator["Expression"]:
        """This expression and every one inside it."""
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def lagged(self, steps: int) -> "Expression":
        """The same series, `steps` steps earlier."""
        if self.kind == "lag":
            return Expression("lag", self.arguments, (int(self.settings[0]) + steps,))
        return Expression("lag", (self,), (steps,))

    @property
    def label(self) -> str:
        """The text, but for a column its plain name."""
        return str(self.settings[0]) if self.kind == "column" else str(self)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, in order of appearance."""
        return tuple(dict.fromkeys(str(part.settings[0]) for part in self.walk() if part.kind == "column"))

    @property
    def is_bare(self) -> bool:
        """Whether it is written without any lag of its own."""
        return self.kind == "named" or (self.kind != "lag" and all(part.is_bare for part in self.arguments))

    def lags_of(self, columns: Collection[str] | None = None) -> list[int]:
        """The written lags at which it reads any of `columns`, or any column at all."""
        if self.kind == "column":
            return [0] if columns is None or self.settings[0] in columns else []
        own = int(self.settings[0]) if self.kind == "lag" else 0
        return [own + lag for argument in self.arguments for lag in argument.lags_of(columns)]


def column(name: str) -> Expression:
    """The expression that reads one column."""
    return Expression("column", settings=(name,))


def quote(name: str) -> str:
    """A column's name as the language spells it: in backticks, unless it is a plain word."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name.replace('`', '``')}`"


def _setting(value: float | str) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e15 else repr(float(value))
