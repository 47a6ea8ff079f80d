"""Hierarchical mixtures of rainfall-runoff experts (Marshall, Sharma and Nott)."""

from statewise.hme.comparison import Comparison, compare
from statewise.hme.experts import Expert
from statewise.hme.fit import HMEFit
from statewise.hme.model import HME
from statewise.hme.priors import log_uniform, normal, uniform

__all__ = ["HME", "Comparison", "Expert", "HMEFit", "compare", "log_uniform", "normal", "uniform"]
