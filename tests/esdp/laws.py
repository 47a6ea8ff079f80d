"""Simulated systems of known structure. A law gives y[t] from the output y, two inputs u and v, and states s."""

import numpy as np
import pandas as pd

REST = 6  # steps at zero, which covers every law's longest lag
STATES = ["s1", "s2", "s3"]


def simulate(law, rows=1000, seed=0, noise=0.1, ar=(), ma=(), size=lambda level, last: 1.0):
    """Run a law on standard normal series. ARMA shocks of spread `noise`, times `size`, enter its equation."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(seed)
    u, v, s = rng.normal(size=rows), rng.normal(size=rows), rng.normal(size=(rows, len(STATES)))
    errors = noise * lfilter([1, *ma], [1, *(-value for value in ar)], rng.normal(size=rows))
    y = np.zeros(rows)
    for t in range(REST, rows):
        level = law(y, u, v, s, t)
        y[t] = level + size(level, y[t - 1]) * errors[t]
    return pd.DataFrame({"y": y, "u": u, "v": v} | dict(zip(STATES, s.T, strict=True))).iloc[REST:]


def decay(state):
    return 0.5 + 0.3 * np.tanh(state)


def linear(y, u, v, s, t):
    return 0.7 * y[t - 1] + u[t - 1]


def curved(y, u, v, s, t):
    return decay(s[t - 1, 0]) * y[t - 1] + u[t - 1]


def bell(y, u, v, s, t):
    """Equation 14 of the paper."""
    return np.exp(-(s[t - 1, 1] ** 2) - s[t - 1, 2] ** 2) * y[t - 1] + u[t - 1]


def saddle(y, u, v, s, t):
    """Equation 5 of the paper."""
    return 0.5 * np.arctan(y[t - 2] * u[t - 1]) * y[t - 1] + u[t]


CURVED = "y ~ f(s1[t-1]) * y[t-1] + u[t-1]"
SADDLE = "y ~ f(y[t-2], u[t-1]) * y[t-1] + u[t]"


def drivers(fit):
    """A fit's structure without the baseline, and with each parameter's states in no order."""
    return {regressor: set(states) for regressor, states in fit.structure.items() if regressor != "1"}
