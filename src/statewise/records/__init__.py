"""Files, time axes, units and gaps: from what users have to one clean table."""

from statewise.records.axis import describe_step, regular, step_of
from statewise.records.checks import Balance, check_balance, check_values, numeric
from statewise.records.files import atomic, refuse_overwrite, write_csv
from statewise.records.inspection import Inspection, inspect
from statewise.records.pet import with_pet
from statewise.records.preparing import prepare, write_prepared
from statewise.records.reading import read
from statewise.records.recipe import Recipe

__all__ = [
    "Balance",
    "Inspection",
    "Recipe",
    "atomic",
    "check_balance",
    "check_values",
    "describe_step",
    "inspect",
    "numeric",
    "prepare",
    "read",
    "refuse_overwrite",
    "regular",
    "step_of",
    "with_pet",
    "write_csv",
    "write_prepared",
]
