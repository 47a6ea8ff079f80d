"""Parameter maps: a parameter as a function of its states, which can be read at any state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statewise.compute import Array
from statewise.esdp.basis import Axis
from statewise.exceptions import StatewiseError

_CHUNK = 4096


@dataclass(frozen=True, repr=False)
class ParameterMap:
    """A sum of products of splines, one from each state's axis. With no axes it is a constant.

    Call it with a value or an array for each state, in the order of `fit.structure`.
    """

    axes: tuple[Axis, ...]
    indices: Array
    """Which function of each axis is in each product, as product by axis."""
    coefficients: Array
    covariance: Array
    edf: float
    """Effective degrees of freedom: 1 for a constant, 2 for a straight line, and more the more it bends."""
    support: Array
    """A sample of the states at which it was fitted, as axis by point."""

    def __call__(self, *states: ArrayLike) -> Array:
        """The parameter at these states."""
        shape, chunks = self._products(states)
        return np.concatenate([products @ self.coefficients for products in chunks]).reshape(shape)

    def standard_error(self, *states: ArrayLike) -> Array:
        """The standard error of the parameter at these states."""
        shape, chunks = self._products(states)
        variance = np.concatenate([np.sum(products @ self.covariance * products, axis=1) for products in chunks])
        return np.sqrt(variance.clip(0)).reshape(shape)

    def outside(self, *states: ArrayLike) -> Array:
        """Which of these points have a state beyond its fitted range."""
        beyond = [axis.outside(np.asarray(state)) for axis, state in zip(self.axes, states, strict=True)]
        return np.any(np.broadcast_arrays(*beyond), axis=0)

    def splines(self) -> Array:
        """Each product, as a flat table of tensor-product B-spline coefficients."""
        products = np.ones((len(self.indices), 1))
        for axis, indices in zip(self.axes, self.indices.T, strict=True):
            products = (products[:, :, None] * axis.functions.T[indices][:, None, :]).reshape(len(products), -1)
        return products

    def _products(self, states: tuple[ArrayLike, ...]) -> tuple[tuple[int, ...], Iterator[Array]]:
        if len(states) != len(self.axes):
            raise StatewiseError(f"This parameter depends on {len(self.axes)} states, and {len(states)} were given.")
        arrays = np.broadcast_arrays(*(np.asarray(state, dtype=float) for state in states))
        shape, flat = arrays[0].shape if arrays else (), [array.ravel() for array in arrays]

        def chunk(first: int) -> Array:
            products = np.ones((1, len(self.indices)))
            for axis, indices, state in zip(self.axes, self.indices.T, flat, strict=True):
                part = state[first : first + _CHUNK]
                products = products * np.where(np.isnan(part)[:, None], np.nan, axis.values(part))[:, indices]
            return products

        return shape, map(chunk, range(0, max(int(np.prod(shape)), 1), _CHUNK))

    def __repr__(self) -> str:
        if not self.axes:
            return f"<constant {self():.4g} ± {self.standard_error():.2g}>"
        ranges = " × ".join(f"[{axis.knots[0]:.3g}, {axis.knots[-1]:.3g}]" for axis in self.axes)
        return f"<ParameterMap on {ranges}, {self.edf:.1f} degrees of freedom>"
