"""Simulated systems of known structure. Noise enters each equation, at a share of the noise-free output's spread."""

import numba
import numpy as np
import pandas as pd


def logistic(rows: int, seed: int, noise: float = 0.05) -> pd.DataFrame:
    """Equation 4: y[t] = (2 - 2 y[t-1]) y[t-1] + u[t], with u uniform within ±0.2.

    Now and then a shock throws the output out of the map's basin. That step is drawn again, so any length is possible.
    """
    quiet = _logistic(np.random.default_rng(seed), rows, 0.0)[0]
    y, u = _logistic(np.random.default_rng(seed), rows, noise * quiet.std())
    return pd.DataFrame({"y": y, "u": u})


def saddle(rows: int, seed: int, noise: float = 0.05) -> pd.DataFrame:
    """Equation 5: y[t] = 0.5 arctan(y[t-2] u[t-1]) y[t-1] + u[t], with u standard normal."""
    return _generate(_saddle, rows, seed, noise, states=0)


def bell(rows: int, seed: int, noise: float = 0.05) -> pd.DataFrame:
    """Equation 14: y[t] = exp(-s2[t-1]² - s3[t-1]²) y[t-1] + u[t-1], among four standard normal states."""
    return _generate(_bell, rows, seed, noise, states=4)


def third_order(rows: int, seed: int, noise: float = 0.05) -> pd.DataFrame:
    """Three lags each of y and u, whose parameters depend on up to three of five states at lag 1.

    y[t-1] depends on s2 and s3, y[t-3] on s1, u[t-1] on s4, and u[t-3] on s1, s3 and s5. The other two are constant.
    """
    return _generate(_third_order, rows, seed, noise, states=5)


def _generate(run, rows: int, seed: int, noise: float, states: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    u, s, shocks = rng.normal(size=rows), rng.normal(size=(rows, states)), rng.normal(size=rows)
    y = run(u, s, noise * run(u, s, 0 * shocks).std() * shocks)
    return pd.DataFrame({"y": y, "u": u} | {f"s{i + 1}": s[:, i] for i in range(states)})


@numba.njit
def _logistic(rng, rows, spread):
    y, u = np.full(rows, 0.5), np.zeros(rows)
    for t in range(1, rows):
        y[t] = 0.0
        while not 0 < y[t] < 1:
            u[t] = 0.4 * rng.random() - 0.2
            y[t] = (2 - 2 * y[t - 1]) * y[t - 1] + u[t] + spread * rng.standard_normal()
    return y, u


@numba.njit
def _saddle(u, s, errors):
    y = np.zeros(len(u))
    for t in range(3, len(u)):
        y[t] = 0.5 * np.arctan(y[t - 2] * u[t - 1]) * y[t - 1] + u[t] + errors[t]
    return y


@numba.njit
def _bell(u, s, errors):
    y = np.zeros(len(u))
    for t in range(3, len(u)):
        y[t] = np.exp(-(s[t - 1, 1] ** 2) - s[t - 1, 2] ** 2) * y[t - 1] + u[t - 1] + errors[t]
    return y


@numba.njit
def _third_order(u, s, errors):
    y = np.zeros(len(u))
    for t in range(3, len(u)):
        s1, s2, s3, s4, s5 = s[t - 1, 0], s[t - 1, 1], s[t - 1, 2], s[t - 1, 3], s[t - 1, 4]
        past = 0.6 * np.exp(-(s2**2) - s3**2) * y[t - 1] - 0.2 * y[t - 2] + 0.15 * np.tanh(s1) * y[t - 3]
        forced = (1 + 0.5 * np.sin(s4)) * u[t - 1] + 0.4 * u[t - 2] + 0.4 * np.tanh(s1 * s3 + s5) * u[t - 3]
        y[t] = past + forced + errors[t]
    return y
