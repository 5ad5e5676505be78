"""The MLP in JAX: a whole epoch is one jitted `lax.scan`, with the data already on the device."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import as_floats
from jitdigits.inputs.labelled import Labelled


def _loss(weights: Any, x: Any, y: Any) -> Any:
    W1, b1, W2, b2 = weights
    z = jax.nn.relu(x @ W1 + b1) @ W2 + b2
    return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1).mean()


@jax.jit
def _epoch(weights: Any, X: Any, y: Any, batches: Any) -> Any:
    def step(weights: Any, batch: Any) -> Any:
        loss, gradients = jax.value_and_grad(_loss)(weights, X[batch], y[batch])
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)], loss

    return jax.lax.scan(step, weights, batches)


@jax.jit
def _adam_epoch(weights: Any, X: Any, y: Any, batches: Any) -> Any:
    def step(state: Any, batch: Any) -> Any:
        weights, m, v, t = state
        loss, g = jax.value_and_grad(_loss)(weights, X[batch], y[batch])
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
        lr = 0.0002 * jnp.sqrt(1 - 0.99**t) / (1 - 0.9**t)
        weights = jax.tree.map(lambda w, m, v: w - lr * m / (jnp.sqrt(v) + 1e-8), weights, m, v)
        return (weights, m, v, t + 1), loss

    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(step, (weights, zeros, zeros, jnp.float32(1)), batches)


def mlp_epoch(part: Labelled, batch: int, adam: bool = False) -> Callable[[], None]:
    """A function that trains for one epoch. It has been compiled already."""
    rng, n = np.random.default_rng(0), len(part.labels)
    X, y = jnp.asarray(as_floats(part.images)), jnp.asarray(part.labels, jnp.int32)
    W1, W2 = rng.normal(0, 784**-0.5, (784, 128)), rng.normal(0, 128**-0.5, (128, 10))
    start = [jnp.asarray(w, jnp.float32) for w in (W1, np.zeros(128), W2, np.zeros(10))]

    def epoch() -> None:
        batches = rng.permutation(n)[: n - n % batch].reshape(-1, batch).astype(np.int32)
        losses = np.asarray((_adam_epoch if adam else _epoch)(start, X, y, batches)[1])
        assert losses[len(losses) // 2 :].mean() < 1.2, "JAX does not learn"

    epoch()
    return epoch
