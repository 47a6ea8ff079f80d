"""The paper's own estimator: Kalman filtering and smoothing along sorted states, and the tools on the same filter."""

from statewise.esdp.kalman.estimation import fit_kalman
from statewise.esdp.kalman.fit import KalmanFit
from statewise.esdp.kalman.options import Kalman
from statewise.esdp.kalman.search import identify_kalman, nvr_sweep
from statewise.esdp.kalman.smoothing import decimate, irw
from statewise.esdp.kalman.varying import TimeVarying, time_varying

__all__ = [
    "Kalman",
    "KalmanFit",
    "TimeVarying",
    "decimate",
    "fit_kalman",
    "identify_kalman",
    "irw",
    "nvr_sweep",
    "time_varying",
]
