"""Files, time axes, units and gaps: from what users have to one clean table."""

from statewise.records.axis import describe_step, regular, step_of
from statewise.records.checks import Balance, check_balance, check_values, numeric
from statewise.records.files import atomic, refuse_overwrite, write_csv

__all__ = [
    "Balance",
    "atomic",
    "check_balance",
    "check_values",
    "describe_step",
    "numeric",
    "refuse_overwrite",
    "regular",
    "step_of",
    "write_csv",
]
