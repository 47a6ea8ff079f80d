"""The predictive distribution of flow: at each step, a mixture of one Gaussian per expert on the transformed scale.

A `trace` is laid out as step by row by lane, and starts with `ROWS` for each expert in turn.
"""

import math

import numpy as np

from statewise.compute import Array
from statewise.hme.design import OFFSET_SHARE, Errors
from statewise.hme.distributions import inverse_box_cox, normal_cdf
from statewise.hme.memory import LOCATION, LOG_SIGMA, WEIGHT, lane_kernel
from statewise.hydrology.lanes import WIDTH, load, store, where

ROWS = (WEIGHT, LOCATION, LOG_SIGMA)
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(14)
_TAIL = 4.5  # standard deviations
_HALVINGS = 16
_LARGEST_SCORE = 5.0


class Predictive:
    """The distribution of flow at each step, under each lane's parameters."""

    def __init__(self, trace: Array, experts: int, errors: Errors) -> None:
        self.trace, self.experts, self.errors = trace, experts, errors
        self.weights, self.locations, self.log_sigmas = (trace[:, i : 3 * experts : 3] for i in range(3))

    def first_lane(self) -> "Predictive":
        """The first lane's distribution, in every lane."""
        return Predictive(np.repeat(self.trace[:, : 3 * self.experts, :1], WIDTH, axis=2), self.experts, self.errors)

    def mean(self) -> Array:
        """The mean flow, as step by lane."""
        if not self.errors.censored:
            return np.sum(self.weights * self.locations, axis=1)
        means = np.zeros((len(self.trace), WIDTH), np.float32)
        _mean(self.trace, self.experts, self.errors.power, self.errors.offset, _NODES, _NODE_WEIGHTS, means)
        return means

    def quantiles(self, scores: Array) -> Array:
        """The flows that have these normal scores, both as step by lane."""
        flows = np.zeros((len(self.trace), WIDTH), np.float32)
        flows[:, : scores.shape[1]] = scores
        work = np.empty((self.experts, WIDTH), np.float32)
        _quantiles(self.trace, self.experts, self.errors.power, self.errors.offset, flows, work)
        return flows[:, : scores.shape[1]]

    def widths(self) -> Array:
        """About how wide the first lane's distribution is at each step, in mm. It is never zero."""
        errors, sigmas = self.errors, np.exp(self.log_sigmas[..., 0].astype(float))
        upper, lower = (errors.flow(self.locations[..., 0] + side * sigmas) for side in (1, -1))
        return np.sum(self.weights[..., 0] * (upper - lower), axis=1) + OFFSET_SHARE * errors.mean_flow

    def standardised(self, flow: Array, lanes: slice = slice(None)) -> Array:
        """Each expert's error in its own standard deviations, as step by expert by lane."""
        target = self.errors.transform(flow).astype(self.trace.dtype)[:, None, None]
        return (target - self.locations[..., lanes]) * np.exp(-self.log_sigmas[..., lanes])

    def scores(self, flow: Array, lanes: slice = slice(None)) -> Array:
        """The normal scores of observed flows, as step by lane. A zero takes the middle of its probability."""
        from scipy.special import ndtr, ndtri

        below = np.sum(self.weights[..., lanes] * ndtr(self.standardised(flow, lanes).astype(float)), axis=1)
        below /= self.weights[..., lanes].sum(axis=1, dtype=float)
        below[(flow <= 0) & self.errors.censored] /= 2
        return ndtri(below.clip(0, 1)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)

    def log_joint(self, flow: Array) -> Array:
        """The log of each expert's weight times its density, but for a constant, as step by expert by lane."""
        from scipy.special import log_ndtr

        errors = self.standardised(flow)
        densities = -0.5 * errors**2 - self.log_sigmas
        dry = (flow <= 0) & self.errors.censored
        densities[dry] = log_ndtr(errors[dry])
        return np.log(np.maximum(self.weights, 1e-37)) + densities

    def allocations(self, flow: Array) -> Array:
        """The probability that each expert gave the observed flow. Where none was observed, it is the weight."""
        joint = self.log_joint(flow)
        shares = np.exp(joint - joint.max(axis=1, keepdims=True))
        return np.where(np.isnan(flow)[:, None, None], self.weights, shares / shares.sum(axis=1, keepdims=True))


@lane_kernel
def _mean(trace: Array, experts: int, power: float, offset: float, nodes: Array, weights: Array, means: Array) -> None:
    for t in range(len(trace)):
        for k in range(experts):
            row = t * trace.shape[1] + 3 * k
            location, sigma = load(trace, row + 1), math.exp(load(trace, row + 2))
            # The integral starts where flow does, so that the kink there costs no accuracy.
            low = max(-location / sigma, -_TAIL)
            half = 0.5 * (max(low, 0.0) + _TAIL + 0.5 - low)
            total = 0 * half
            for i in range(len(nodes)):
                error = low + half * (1 + nodes[i])
                flow = inverse_box_cox(location + sigma * error, power, offset)
                total = total + weights[i] * flow * math.exp(-0.5 * min(error * error, 80.0))
            store(means, t, load(means, t) + load(trace, row) * total * half * (1 / math.sqrt(2 * math.pi)))


@lane_kernel
def _quantiles(trace: Array, experts: int, power: float, offset: float, values: Array, precisions: Array) -> None:
    """Turn the normal scores in `values` into flows, by bisection between the experts' own quantiles."""
    for t in range(len(trace)):
        row, score = t * trace.shape[1], load(values, t)
        side = where(score > 0, -1.0, 1.0)  # work in the nearer tail, where float32 keeps its digits
        wanted, low, high = normal_cdf(side * score), 1e30 + 0 * score, -1e30 + 0 * score
        for k in range(experts):
            sigma = math.exp(load(trace, row + 3 * k + 2))
            own = load(trace, row + 3 * k + 1) + sigma * score
            low, high = min(low, own), max(high, own)
            store(precisions, k, side / sigma)
        for _ in range(_HALVINGS if experts > 1 else 0):
            middle, excess = 0.5 * (low + high), -wanted
            for k in range(experts):
                error = (middle - load(trace, row + 3 * k + 1)) * load(precisions, k)
                excess = excess + load(trace, row + 3 * k) * normal_cdf(min(max(error, -10.0), 10.0))
            beyond = side * excess > 0
            low, high = where(beyond, low, middle), where(beyond, middle, high)
        store(values, t, inverse_box_cox(0.5 * (low + high), power, offset))
