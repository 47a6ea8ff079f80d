"""NumPyro's NUTS on the posterior of sampler.py, which runs this file in an environment that has NumPyro.

It is given a start inside the posterior and the posterior's covariance. Only its draws after warm-up are timed.

usage: python sampler_nuts.py GIVEN.npz DRAWN.npz
"""

import math
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

jax.config.update("jax_enable_x64", True)
rain, pet, flow, basis, spread, points, first_height = np.load(sys.argv[1]).values()
seen = np.isfinite(flow)
bounded = np.isin(np.arange(points.shape[1]), [0, 1, 2, 4, 5, 6])


def energy(x):
    capacity, recession, index = jax.nn.sigmoid(x[:8].reshape(2, 4)[:, :3]).T
    sigma = spread * (0.01 + jnp.exp(2 * x[3:8:4]))

    def step(stores, net):
        wet = jnp.maximum(stores[0] + net, 0)
        excess = jnp.maximum(wet - 1500 * capacity, 0)
        filled = stores[1] + index * excess
        return jnp.stack([wet - excess, recession * filled]), (1 - index) * excess + (1 - recession) * filled

    flows = jax.lax.scan(step, jnp.zeros((2, 2)), rain - pet)[1][seen]
    densities, logit = jax.scipy.stats.norm.logpdf(flow[seen, None], flows, sigma), 5 * basis[seen] @ x[8:]
    likelihood = jnp.logaddexp(logit + densities[:, 0], densities[:, 1]) - jnp.logaddexp(logit, 0)
    prior = jnp.where(bounded, jax.scipy.stats.logistic.logpdf(x), jax.scipy.stats.norm.logpdf(x))
    return -likelihood.sum() - prior.sum()


assert math.isclose(-energy(points[0]), first_height, abs_tol=1e-3)
begin, advance = hmc(energy, algo="NUTS")
tuning = {"inverse_mass_matrix": np.cov(points.T), "dense_mass": True, "adapt_mass_matrix": False}
state = begin(jnp.asarray(points[0]), num_warmup=300, rng_key=jax.random.PRNGKey(0), **tuning)
run = jax.jit(lambda state: jax.lax.scan(lambda now, _: (advance(now), now.z), state, length=300))
state, _ = jax.block_until_ready(run(jax.tree.map(jnp.asarray, state)))
run(state)[1].block_until_ready()  # the first call may leave the state with other types, which compile anew
start, draws = time.perf_counter(), []
for _ in range(6):
    state, drawn = run(state)
    draws.append(np.asarray(drawn))
np.savez(sys.argv[2], draws=np.concatenate(draws)[None], seconds=time.perf_counter() - start)
