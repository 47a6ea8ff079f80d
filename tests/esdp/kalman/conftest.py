import math

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def dense():
    """The smoother as one penalised regression on the first state and every shock of equation 7."""

    def solve(gaps, places, regressor, values, nvr, order):
        size, powers = order + 1, range(order + 1)
        state, levels = np.eye(size, size + len(gaps)), []
        for k, gap in enumerate(gaps):
            levels.append(state[0])
            state = [[gap ** (j - i) / math.factorial(j - i) if j >= i else 0 for j in powers] for i in powers] @ state
            state[:, size + k] = [gap ** (size - i) / math.factorial(size - i) for i in powers]
        levels = np.array([*levels, state[0]])[places]
        penalty = np.eye(size + len(gaps))[size:] / np.sqrt(nvr)
        design, target = np.vstack([regressor[:, None] * levels, penalty]), np.r_[values, np.zeros(len(gaps))]
        q, r = np.linalg.qr(design)
        solution = np.linalg.solve(r, q.T @ target)
        noise = np.sum((target - design @ solution) ** 2) / (np.count_nonzero(regressor) - size)
        return levels @ solution, np.sqrt(noise * np.sum(np.linalg.solve(r.T, levels.T) ** 2, axis=0))

    return solve


@pytest.fixture(scope="session")
def system():
    """Run y[t] = a[t] y[t-1] + u[t-1] + noise, with `a` a function of the table of s1, s2 and s3 one step before."""

    def run(decay, rows=500, seed=0, noise=0.05):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["u", "s1", "s2", "s3"])
        a = pd.Series(decay(data.shift()), data.index).to_numpy()
        y, forcing = np.zeros(rows), data["u"].shift().to_numpy() + noise * rng.normal(size=rows)
        for t in range(1, rows):
            y[t] = a[t] * y[t - 1] + forcing[t]
        return data.assign(y=y, a=a)

    return run


@pytest.fixture(scope="session")
def bell(system):
    """Equation 14 of the paper."""
    return system(lambda s: np.exp(-(s["s2"] ** 2) - s["s3"] ** 2), rows=800)
