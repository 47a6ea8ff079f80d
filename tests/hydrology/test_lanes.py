import math

import numba
import numpy as np

from statewise.hydrology.lanes import WIDTH, load, store


@numba.njit
def functions(values, results):
    for row in range(len(values)):
        x = load(values, row)
        store(results, 3 * row, math.exp(x))
        store(results, 3 * row + 1, math.log(abs(x)))
        store(results, 3 * row + 2, math.tanh(x))


def test_the_approximate_functions_are_near_float32_precision():
    sizes = np.geomspace(1e-8, 40, 20 * WIDTH)
    values = np.r_[sizes, -sizes].astype(np.float32).reshape(-1, WIDTH)
    results = np.empty((3 * len(values), WIDTH), np.float32)
    functions(values, results)
    exact = values.astype(float)
    np.testing.assert_allclose(results[0::3], np.exp(exact), rtol=5e-6)
    np.testing.assert_allclose(results[1::3], np.log(abs(exact)), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(results[2::3], np.tanh(exact), rtol=3e-5)
