"""The units in which columns are shown: flow in the one that it came in, and the rest as the model has them."""

from collections.abc import Mapping
from typing import Any

from statewise.evaluation import Signature
from statewise.records import Recipe, describe_step


class Units:
    """`attrs` are those of a prepared table, whose own recipe overrules the one that the model was fitted with."""

    def __init__(self, signature: Signature, attrs: Mapping[Any, Any]) -> None:
        recipe = Recipe.from_dict(attrs.get("recipe") or signature.recipe or {})
        self._flow_factor, self._names = 1.0, dict(attrs.get("units", {}))
        if "flow" in recipe.roles:
            self._flow_factor, self._names["flow"] = recipe.flow_factor, recipe.flow_unit.replace("3/", "³/")
        if signature.step is not None:
            per = describe_step(signature.step).removeprefix("1 ")
            self._names |= {name: f"mm/{per}" for name in ("rain", "pet") if self._names.get(name) == "mm"}

    def factor(self, column: str) -> float:
        """What the model's values are multiplied by."""
        return self._flow_factor if column == "flow" else 1.0

    def of(self, column: str) -> str:
        """The unit, or nothing where it is unknown."""
        return (self._names.get(column) or "").replace("degC", "°C")

    def label(self, column: str) -> str:
        """A column's name with its unit."""
        return f"{column} ({unit})" if (unit := self.of(column)) and not column.endswith((")", "]")) else column
