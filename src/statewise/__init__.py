"""Find which states change a system's behaviour, fit that dependence, and predict with honest uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `statewise --help` imports neither pandas nor numba.
_HOMES = {
    "ESDP": "esdp.model",
    "identify": "esdp.identification",
    "read": "records",
    "prepare": "records",
    "inspect": "records",
    "load": "loading",
    "load_state": "evaluation.restart",
    "HME": "hme",
    "run": "workflow.job",
    "Study": "workflow.study",
    "demo": "workflow.demo",
    "synthetic_catchment": "workflow.synthetic",
    "average": "pooling",
    "compare": "hme",
    "Expert": "hme",
    "uniform": "hme",
    "log_uniform": "hme",
    "normal": "hme",
    "forecast": "workflow.operation",
    "scenario": "workflow.scenarios",
    "Kalman": "esdp.kalman",
    "irw": "esdp.kalman",
    "decimate": "esdp.kalman",
    "time_varying": "esdp.kalman",
    "nvr_sweep": "esdp.kalman",
    "StatewiseError": "exceptions",
    "StatewiseWarning": "exceptions",
}

if TYPE_CHECKING:
    from statewise.exceptions import StatewiseError as StatewiseError
    from statewise.exceptions import StatewiseWarning as StatewiseWarning

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'statewise' has no attribute {name!r}")
    return getattr(import_module(f"statewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
