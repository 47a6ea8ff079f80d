"""A mixture as data, which one cached kernel can run whatever its experts and gates.

All that varies lives in the rows of one `memory` array. With float32 memory, each column is another parameter set and
all advance together in SIMD lanes. With one column of float64, the same code runs one set in full precision.
"""

from typing import NamedTuple

from statewise.compute import Array, Function, compiled

# Columns of the forcing. Features of the predictors and the flows of fitted experts follow.
RAIN, PET, TEMP, TARGET, FORCING_COLUMNS = range(5)

# The first rows of memory: what experts are fed, the modelled predictors, and the snowpack.
WATER, DEMAND, ONE, RECENT_FLOW = range(4)
BASE_STORAGE, SOIL_MOISTURE, SIMULATED_FLOW, FLOW_RISE, SNOWPACK, WATER_INPUT = range(4, 10)
SNOW_PARAMETERS, SNOW_STORES, BANDS = 10, 16, 5
SHARED_ROWS = SNOW_STORES + 2 * BANDS

# The rows of one expert. Its parameters start at OWN, and its stores follow them.
FLOW, WEIGHT, LOCATION, LOG_SIGMA, PRECISION, LOSS, OWN = range(7)

# Columns of `Mixture.experts`. SOURCE is a column of the forcing, or the address of a user's compiled step.
KIND, ROW, SOURCE, STORES, STORE_COUNT, SOIL, CAPACITY, BASE, SIGMA = range(9)
AWBM, FULL_AWBM, GR4J, SERIES, CUSTOM = range(5)

# How a parameter, stated per day, becomes what a step needs.
AS_IS, LOGARITHM, RATE, RETENTION, DRAIN, DURATION = range(6)


class Mixture(NamedTuple):
    """A model as the kernel reads it."""

    priors: Array
    places: Array
    """For each parameter, its row of memory and its conversion."""
    template: Array
    """Each row of memory before the parameters are written."""
    experts: Array
    gates: Array
    """From the root down: the row of the gate's own weight, its first branch, and its last."""
    branches: Array
    """The row of each branch's weight, and of its first coefficient."""
    features: Array
    """Features of modelled predictors: source row, own row, lower and upper limits, centre, scale, and power."""
    gate_terms: tuple[int, int, int, int]
    """The columns of the forcing, then the rows of memory, that a gate's coefficients multiply: two ranges."""
    sigma_terms: tuple[int, int, int, int]
    sigma_limits: tuple[float, float]
    """Of log sigma."""
    days: float
    percolation: float
    hydrograph_exponent: float
    snow_cover: float
    """Zero where there is no snow."""
    mean_flow: float
    power: float
    offset: float
    censored: bool
    shared: bool


def lane_kernel(function: Function) -> Function:
    """A kernel that allocates nothing: counting references would cost more than its arithmetic."""
    return compiled(function, _nrt=False)
