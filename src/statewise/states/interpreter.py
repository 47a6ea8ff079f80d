"""The kernel that runs a compiled program over a tape.

A tape has a row for each series and a column for each step, with some history in front. Every instruction keeps its
memory on the tape, so the tape's tail is all that a restart needs, and a step can be computed again with other values.
"""

import numpy as np

from statewise.compute import Array, kernel
from statewise.hydrology.gr4j import production, routing
from statewise.hydrology.snow import snow

POINTWISE = ("+", "-", "*", "/", "**", "minimum", "maximum", "negative", "log", "log1p", "sqrt", "exp", "abs")
POINTWISE += ("tanh", "sin", "cos", "number")  # type: ignore[assignment]
OPERATIONS = (*POINTWISE, "sum", "mean", "min", "max", "ema", "route", "drain", "soil", "snow")
SUM, MEAN, MIN, MAX, EMA, ROUTE, DRAIN, SOIL, SNOW = range(len(POINTWISE), len(OPERATIONS))
WIDTH = {"sum": 4, "mean": 4, "ema": 2, "drain": 2, "soil": 2, "snow": 3}
"""Tape rows that an instruction writes, where it is more than one."""


@kernel
def _pointwise(operation: int, x: float, y: float, number: float) -> float:
    if operation < 7:
        if operation == 0:
            return x + y
        if operation == 1:
            return x - y
        if operation == 2:
            return x * y
        if operation == 3:
            return x / y
        if operation == 4:
            return x * x if y == 2 else x**y
        return np.minimum(x, y) if operation == 5 else np.maximum(x, y)
    if operation == 7:
        return -x
    if operation == 8:
        return np.log(x)
    if operation == 9:
        return np.log1p(x)
    if operation == 10:
        return np.sqrt(x)
    if operation == 11:
        return np.exp(x)
    if operation == 12:
        return abs(x)
    if operation == 13:
        return np.tanh(x)
    if operation == 14:
        return np.sin(x)
    return np.cos(x) if operation == 15 else number


@kernel
def execute(code: Array, constants: Array, tape: Array, first: int, last: int, origin: int) -> None:
    """Run each instruction over the steps from `first` up to `last`. The record began at step `origin` of the tape.

    An instruction is (operation, target row, row and lag of x, row and lag of y). Windows and filters pass over
    values that are missing or that lie before the record.
    """
    for i in range(len(code)):
        operation, out, source, lag = code[i, 0], code[i, 1], code[i, 2], code[i, 3]
        setting = constants[i, 0]
        for t in range(first, last):
            x, y = tape[source, t - lag], tape[code[i, 4], t - code[i, 5]]
            present = np.isfinite(x) and t - lag >= origin
            if operation < SUM:
                tape[out, t] = _pointwise(operation, x, y, setting)
            elif operation <= MEAN:
                total, count, nonzero = tape[out + 1, t - 1], tape[out + 2, t - 1], tape[out + 3, t - 1]
                oldest = t - lag - int(setting)
                leaving = tape[source, oldest]
                if oldest >= origin and np.isfinite(leaving):
                    total, count, nonzero = total - leaving, count - 1, nonzero - (leaving != 0)
                if present:
                    total, count, nonzero = total + x, count + 1, nonzero + (x != 0)
                total = total if nonzero else 0.0  # a dry window must be zero, not rounding error
                tape[out + 1, t], tape[out + 2, t], tape[out + 3, t] = total, count, nonzero
                empty = 0.0 if t - lag < origin else np.nan
                tape[out, t] = empty if not count else total if operation == SUM else total / count
            elif operation <= MAX:
                sign, oldest = (1.0 if operation == MAX else -1.0), t - lag - int(setting)
                best = sign * tape[out, t - 1] if t - lag > origin else np.nan
                if present and sign * x >= best:
                    best = sign * x
                elif np.isnan(best) or (oldest >= origin and sign * tape[source, oldest] == best):
                    best = np.nan
                    for k in range(max(oldest + 1, origin), t - lag + 1):
                        if np.isfinite(tape[source, k]) and not sign * tape[source, k] <= best:
                            best = sign * tape[source, k]
                tape[out, t] = sign * best if t - lag >= origin else 0.0
            elif operation == EMA:
                weight = setting * tape[out + 1, t - 1] + present
                tape[out, t] = tape[out, t - 1] + ((x - tape[out, t - 1]) / weight if present else 0.0)
                tape[out + 1, t] = weight
            elif operation == ROUTE:
                tape[out, t] = setting * tape[out, t - 1] + (1 - setting) * x if present else tape[out, t - 1]
            elif operation == DRAIN:
                tape[out + 1, t], tape[out, t], _ = routing(
                    tape[out + 1, t - 1], x if present else 0.0, 0.0, 0.0, setting
                )
            elif operation == SOIL:
                wetness = tape[out, t - 1] if t > origin else 0.5
                rain, pet = (max(x, 0.0), y) if present and np.isfinite(y) else (0.0, 0.0)
                store, runoff = production(wetness * setting, rain, pet, setting, constants[i, 1])
                tape[out, t], tape[out + 1, t] = store / setting, runoff
            else:
                rain, temp = (x, y + constants[i, 3]) if present and np.isfinite(y) else (0.0, 0.0)
                pack, thermal = tape[out, t - 1], tape[out + 1, t - 1]
                pack, thermal, liquid = snow(pack, thermal, rain, temp, constants[i, 2], setting, constants[i, 1])
                tape[out, t], tape[out + 1, t], tape[out + 2, t] = pack, thermal, liquid
