"""What every fit offers, and how fits are judged."""

from statewise.evaluation.draws import Draws, Seed, seed_of
from statewise.evaluation.fit import Fit, Memory, Prediction
from statewise.evaluation.persistence import Persistence, joined
from statewise.evaluation.rows import Data, Length, Rows, Signature, Training, frames_of, step_in, steps_in, training
from statewise.evaluation.summary import Summary

__all__ = [
    "Data",
    "Draws",
    "Fit",
    "Length",
    "Memory",
    "Persistence",
    "Prediction",
    "Rows",
    "Seed",
    "Signature",
    "Summary",
    "Training",
    "frames_of",
    "joined",
    "seed_of",
    "step_in",
    "steps_in",
    "training",
]
