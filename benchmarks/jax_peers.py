"""The same work in JAX, with the data already on the device. Compilation is never timed.

An epoch of a dense network is one jitted `lax.scan`. The CNNs loop over a jitted step in Python,
since XLA's convolutions are slower inside a scan.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from loky import ProcessPoolExecutor

from benchmarks.timing import as_floats, seconds
from jitdigits.inputs.arrays import Labelled

Weights = list[jax.Array]
State = tuple[Weights, Weights, Weights, jax.Array]  # and an optimiser's two averages, and t
ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky": jax.nn.leaky_relu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
}
# XLA sizes its pool of threads once, when a process starts to use it. Its compiler's options do
# not hold a step to one thread, since two independent products still run side by side.
ONE_THREAD = {"PJRT_NPROC": "1"}


def _weights(*shapes: tuple[int, ...]) -> Weights:
    """W and b of each layer. A shape has the outputs last."""
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(0, np.prod(s[:-1]) ** -0.5, s), np.zeros(s[-1])) for s in shapes]
    return [jnp.asarray(array, jnp.float32) for pair in pairs for array in pair]


def _batches(count: int, size: int) -> np.ndarray:
    order = np.random.default_rng(0).permutation(count)
    return order[: count - count % size].reshape(-1, size).astype(np.int32)


def _cross_entropy(z: jax.Array, y: jax.Array) -> jax.Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1).mean()


def _squared_error(o: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.square(o - jax.nn.one_hot(y, 10)).sum() / (2 * len(y))


def _adam(state: State, g: Weights, lr: jax.Array, beta1: float, beta2: float) -> State:
    weights, m, v, t = state
    m = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, m, g)
    v = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, v, g)
    lr = lr * jnp.sqrt(1 - beta2**t) / (1 - beta1**t)
    weights = jax.tree.map(lambda w, m, v: w - lr * m / (jnp.sqrt(v) + 1e-8), weights, m, v)
    return weights, m, v, t + 1


def _start(weights: Weights) -> State:
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return weights, zeros, zeros, jnp.float32(1)


def _timer(step: Callable, weights: Weights, part: Labelled, batch: int) -> Callable[[], float]:
    """Compile an epoch, and return what times it in this process."""
    X, y = jnp.asarray(as_floats(part.images)), jnp.asarray(part.labels, jnp.int32)

    @jax.jit
    def scan(X: jax.Array, y: jax.Array, batches: jax.Array) -> tuple:
        return jax.lax.scan(lambda state, i: step(state, X[i], y[i]), _start(weights), batches)

    def epoch() -> None:
        losses = np.asarray(scan(X, y, _batches(len(y), batch))[1])
        assert losses[-len(losses) // 10 :].mean() < losses[:10].mean(), "JAX does not learn"

    epoch()  # which compiles it
    return partial(seconds, epoch)


def _scanned(step: Callable, weights: Weights, part: Labelled, batch: int) -> Callable[[], float]:
    """What times an epoch on one thread and on all, and gives the lesser time."""
    on_all_threads = _timer(step, weights, part, batch)

    def on_one_thread() -> float:
        with ProcessPoolExecutor(1, env=ONE_THREAD) as helper:
            return helper.submit(lambda: _timer(step, weights, part, batch)()).result()

    return lambda: min(on_one_thread(), on_all_threads())


def mlp_epoch(
    part: Labelled,
    batch: int = 1,
    activation: str = "relu",
    optimizer: str = "sgd",
    lr: float = 0.01,
    momentum: float = 0,
    decay: float = 0,
    dropout: float = 0,
) -> Callable[[], float]:
    """The arguments are the MLP's settings."""

    def loss(weights: Weights, x: jax.Array, y: jax.Array, t: jax.Array) -> jax.Array:
        W1, b1, W2, b2 = weights
        a = ACTIVATIONS[activation](x @ W1 + b1)
        if dropout:
            key = jax.random.fold_in(jax.random.key(0), t.astype(jnp.int32))
            a = a * jax.random.bernoulli(key, 1 - dropout, a.shape) / (1 - dropout)
        return _cross_entropy(a @ W2 + b2, y)

    def step(state: State, x: jax.Array, y: jax.Array) -> tuple:
        weights, m, v, t = state
        value, g = jax.value_and_grad(loss)(weights, x, y, t)
        if optimizer == "adam":
            return _adam(state, g, lr, 0.9, 0.99), value
        if momentum:
            g = m = jax.tree.map(lambda m, g: momentum * m + g, m, g)
        if decay:
            g = jax.tree.map(lambda w, g: g + decay * w, weights, g)
        return (jax.tree.map(lambda w, g: w - lr * g, weights, g), m, v, t + 1), value

    return _scanned(step, _weights((784, 128), (128, 10)), part, batch)


def _sgd_step(loss: Callable, lr: float, state: State, x: jax.Array, y: jax.Array) -> tuple:
    value, g = jax.value_and_grad(loss)(state[0], x, y)
    return (jax.tree.map(lambda w, g: w - lr * g, state[0], g), *state[1:]), value


def ann_epoch(part: Labelled) -> Callable[[], float]:
    def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        W1, b1, W2, b2 = weights
        return _squared_error(jax.nn.sigmoid(jax.nn.sigmoid(x @ W1 + b1) @ W2 + b2), y)

    return _scanned(partial(_sgd_step, loss, 0.1), _weights((784, 300), (300, 10)), part, 1)


def _convolve(x: jax.Array, W: jax.Array, b: jax.Array) -> jax.Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, W, (1, 1), "VALID", dimension_numbers=layout) + b


def _windows(x: jax.Array) -> jax.Array:
    """Each 2x2 window along axes 2 and 4, which is quicker than `reduce_window`."""
    n, height, width, channels = x.shape
    return x.reshape(n, height // 2, 2, width // 2, 2, channels)


def _looped(step: Callable, weights: Weights, part: Labelled, batch: int) -> Callable[[], Weights]:
    X = jnp.asarray(as_floats(part.images).reshape(-1, 28, 28, 1))
    y = jnp.asarray(part.labels, jnp.int32)
    jitted = jax.jit(lambda state, X, y, i: step(state, X[i], y[i])[0])

    def epoch(steps: int | None = None) -> Weights:
        state = _start(weights)
        for i in _batches(len(y), batch)[:steps]:
            state = jitted(state, X, y, i)
        return jax.block_until_ready(state[0])

    epoch(2)
    return epoch


def cnn_epoch(part: Labelled) -> Callable[[], Weights]:
    def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        for W, b in (weights[:2], weights[2:4]):
            x = _windows(jax.nn.sigmoid(_convolve(x, W, b))).mean((2, 4))
        return _squared_error(jax.nn.sigmoid(x.reshape(len(x), -1) @ weights[4] + weights[5]), y)

    start = _weights((5, 5, 1, 6), (5, 5, 6, 12), (192, 10))
    return _looped(partial(_sgd_step, loss, 1.0), start, part, 50)


def _fast_scores(weights: Weights, x: jax.Array) -> jax.Array:
    for W, b in (weights[:2], weights[2:4]):
        x = jax.nn.relu(_windows(_convolve(x, W, b)).max((2, 4)))
    return jax.nn.relu(x.reshape(len(x), -1) @ weights[4] + weights[5]) @ weights[6] + weights[7]


def time_to_99(part: Labelled) -> Callable[[], Weights]:
    """The network and settings of `pytorch.time_to_99`."""
    steps = len(part.labels) // 256

    def step(state: State, x: jax.Array, y: jax.Array) -> tuple:
        g = jax.grad(lambda weights: _cross_entropy(_fast_scores(weights, x), y))(state[0])
        angle = jnp.interp(state[3] / steps, jnp.array([0, 0.3, 1]), jnp.array([-2.74, 0, np.pi]))
        return _adam(state, g, 0.005 * (1 + jnp.cos(angle)), 0.7, 0.9), None  # one cycle

    start = _weights((5, 5, 1, 24), (3, 3, 24, 32), (800, 256), (256, 10))
    return _looped(step, start, part, 256)


def accuracy(weights: Weights, part: Labelled) -> float:
    pieces = np.array_split(as_floats(part.images).reshape(-1, 28, 28, 1), 20)
    answers = np.concatenate([_fast_scores(weights, some).argmax(1) for some in pieces])
    return float(np.mean(answers == part.labels))


def nearest_three(X: np.ndarray, queries: np.ndarray) -> Callable[[], np.ndarray]:
    @jax.jit
    def nearest(X: jax.Array, some: jax.Array) -> jax.Array:
        return jax.lax.top_k(2 * some @ X.T - jnp.square(X).sum(1), 3)[1]

    stored, pieces = jnp.asarray(X), np.array_split(queries, 10)
    nearest(stored, pieces[0]).block_until_ready()
    return lambda: np.concatenate([nearest(stored, some) for some in pieces])
