"""The normal distribution and the Box-Cox transform, for floats and lanes."""

import math

from statewise.hydrology.lanes import Real, step, where


@step
def _tail(x: Real) -> tuple[Real, Real]:
    """(a, b) such that a exp(b) is the normal tail beyond |x|, to a relative error of 1.2e-7.

    The coefficients are the Chebyshev fit to erfc in Numerical Recipes (Press and others).
    """
    t = 1 / (1 + abs(x) * 0.35355339059327373)
    high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)))
    series = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))))
    return 0.5 * t, series - 0.5 * x * x


@step
def normal_cdf(x: Real) -> Real:
    factor, exponent = _tail(x)
    tail = factor * math.exp(exponent)
    return where(x < 0, tail, 1 - tail)


@step
def log_normal_cdf(x: Real) -> Real:
    factor, exponent = _tail(x)
    return math.log(where(x < 0, factor, 1 - factor * math.exp(exponent))) + where(x < 0, exponent, 0.0)


@step
def box_cox(flow: Real, power: float, offset: float) -> Real:
    """The Box-Cox transform of 1 + flow / offset, so that no flow maps to zero. A power of 1 only rescales."""
    scaled = flow * (1 / offset)
    if power == 1:
        return scaled
    if power == 0.5:
        return 2 * math.sqrt(1 + scaled) - 2
    logarithm = math.log(1 + scaled)
    return logarithm if power == 0 else (math.exp(power * logarithm) - 1) * (1 / power)


@step
def inverse_box_cox(value: Real, power: float, offset: float) -> Real:
    """The flow behind a transformed value. Values below zero are censored: they mean no flow."""
    value = max(value, 0.0)
    if power == 1:
        return offset * value
    if power == 0.5:
        return offset * value * (1 + 0.25 * value)
    logarithm = value if power == 0 else math.log(1 + power * value) * (1 / power)
    return offset * max(math.exp(logarithm) - 1, 0.0)
