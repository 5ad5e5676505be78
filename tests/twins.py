"""Each method again, in plain float64 NumPy. Nothing here comes from the code under test."""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mlp_layers(W, b, x):
    a = [x]
    for weights, bias in zip(W[:-1], b[:-1], strict=True):
        a.append(np.maximum(weights @ a[-1] + bias, 0))
    return a, softmax(W[-1] @ a[-1] + b[-1])


def mlp_step(W, b, x, label, lr, skip_below=0):
    a, p = mlp_layers(W, b, x)
    loss, delta = -np.log(p[label]), p - np.eye(len(p))[label]
    for n in reversed(range(len(W) if loss >= skip_below else 0)):
        below = (W[n].T @ delta) * (a[n] > 0)
        W[n] -= lr * np.outer(delta, a[n])
        b[n] -= lr * delta
        delta = below
    return loss


def mlp_batch(W, b, X, labels, activation, masks=None, weights=1, loss="cross-entropy"):
    """The probabilities, and the gradients of the weighted mean loss for W1, W2, ..., b1, ..."""
    a, slopes = [X], []
    for n in range(len(W) - 1):
        z, f, mask = a[-1] @ W[n].T + b[n], ACTIVATIONS[activation], masks[n] if masks else 1
        a.append(f(z) * mask)
        slopes.append((f(z + 1e-7) - f(z - 1e-7)) / 2e-7 * mask)
    p = (softmax if loss == "cross-entropy" else sigmoid)(a[-1] @ W[-1].T + b[-1])
    delta = (p - np.eye(p.shape[1])[labels]) * np.reshape(weights, (-1, 1)) / len(X)
    delta *= p * (1 - p) if loss == "squared" else 1
    dW, db = [], []
    for n in reversed(range(len(W))):
        dW, db = [delta.T @ a[n], *dW], [delta.sum(axis=0), *db]
        delta = delta @ W[n] * (slopes[n - 1] if n else 1)
    return p, dW + db


def optimiser_step(w, g, state, t, lr, optimizer="sgd", momentum=0, decay=0):
    """`state` is two arrays like w."""
    if optimizer == "adam":
        beta = momentum or 0.9
        state[:] = beta * state[0] + (1 - beta) * g, 0.99 * state[1] + 0.01 * g * g
        move = state[0] / (1 - beta**t) / (np.sqrt(state[1] / (1 - 0.99**t)) + 1e-8)
    else:
        move = state[0] = momentum * state[0] + g
    w -= lr * (move + decay * w)


def ann_layers(W, b, x, slope):
    h = sigmoid(slope * (W[0] @ x + b[0]))
    return h, sigmoid(slope * (W[1] @ h + b[1]))


def ann_step(W, b, x, label, lr, slope=0.01):
    h, o = ann_layers(W, b, x, slope)
    error = o - np.eye(len(o))[label]
    d2 = error * o * (1 - o)
    d1 = (W[1].T @ d2) * h * (1 - h)
    for n, (delta, below) in enumerate([(d1, x), (d2, h)]):
        W[n] -= lr * np.outer(delta, below)
        b[n] -= lr * delta
    return error @ error / 2


def convolve(x, w, bias):
    """x is (images, channels, height, width)."""
    patches = sliding_window_view(x, w.shape[2:], axis=(2, 3))
    return np.einsum("ncyxij,mcij->nmyx", patches, w) + bias[:, None, None]


def convolution_gradients(x, w, dz):
    patches = sliding_window_view(x, w.shape[2:], axis=(2, 3))
    framed = np.pad(dz, [(0, 0), (0, 0), *[(k - 1, k - 1) for k in w.shape[2:]]])
    dx = convolve(framed, w.swapaxes(0, 1)[..., ::-1, ::-1], np.zeros(w.shape[1]))
    return dx, np.einsum("ncyxij,nmyx->mcij", patches, dz)


def windows(x, k):
    return sliding_window_view(x, (k, k), axis=(2, 3))[:, :, ::k, ::k]


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky": lambda x: np.maximum(x, x / 100),
    "tanh": np.tanh,
    "sigmoid": sigmoid,
}


def cnn_outputs(layers, output, W, b, images, running=None, masks=None):
    """In training unless `running` has each batch norm's means and variances. Dropout takes the
    next of the `masks`, if there are any."""
    x = images / 255 if images.ndim == 4 else images[:, None] / 255
    weights, masks = iter(enumerate(zip(W, b, strict=True))), iter(masks or [])
    for word in [*layers.split("-"), "dense"]:
        if word.startswith("conv"):
            _, (w, bias) = next(weights)
            extra = w.shape[2] - 1 if word.endswith("same") else 0
            x = np.pad(x, [(0, 0)] * 2 + [(extra // 2, extra - extra // 2)] * 2)
            x = convolve(x, w, bias)
        elif word.startswith("dense"):
            _, (w, bias) = next(weights)
            x = (x.reshape(len(x), -1) @ w.T + bias)[..., None, None]
        elif pool := re.fullmatch(r"(max|mean)(\d+)", word):
            x = getattr(windows(x, int(pool[2])), pool[1])(axis=(4, 5))
        elif word == "norm":
            n, (scale, shift) = next(weights)
            mean, variance = running[n] if running else (x.mean((0, 2, 3)), x.var((0, 2, 3)))
            last = (np.moveaxis(x, 1, 3) - mean) / np.sqrt(variance + 1e-5) * scale + shift
            x = np.moveaxis(last, 3, 1)
        elif word.startswith("drop"):
            x = x * next(masks, 1)
        else:
            x = ACTIVATIONS[word](x)
    return (softmax if output == "softmax" else sigmoid)(x[..., 0, 0])


def cnn_losses(layers, output, W, b, images, labels, smoothing=0, masks=None):
    o = cnn_outputs(layers, output, W, b, images, masks=masks)
    t = (1 - smoothing) * np.eye(o.shape[1])[labels] + smoothing / o.shape[1]
    return -(t * np.log(o)).sum(axis=1) if output == "softmax" else ((o - t) ** 2).sum(axis=1) / 2


def central_difference(loss, array, index, step=1e-6):
    kept = array[index]
    array[index] = kept + step
    above = loss()
    array[index] = kept - step
    below = loss()
    array[index] = kept
    return (above - below) / (2 * step)


def neighbours(images, queries, k):
    u, v = (x.reshape(len(x), -1).astype(np.float64) for x in (queries, images))
    distances = (u * u).sum(1)[:, None] + (v * v).sum(1) - 2 * u @ v.T  # exact below 2^53
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, nearest, 1), nearest


def deformed_distance(query, image, reach):
    def gradients(x):
        framed = np.pad(x.astype(np.float64), reach + 2)
        return np.stack([ndimage.sobel(framed, axis, mode="constant") for axis in (0, 1)])

    a, b, total = gradients(query), gradients(image), 0
    for y, x in np.ndindex(query.shape):
        top, left = y + reach + 1, x + reach + 1
        patch = a[:, top : top + 3, left : left + 3]
        total += min(
            ((patch - b[:, top + dy : top + dy + 3, left + dx : left + dx + 3]) ** 2).sum()
            for dy in range(-reach, reach + 1)
            for dx in range(-reach, reach + 1)
        )
    return total


def kernel_matrix(u, v, kernel, gamma, coef0=1, degree=2):
    u, v = (x.reshape(len(x), -1) / 255 for x in (u, v))
    if kernel == "rbf":
        return np.exp(-gamma * ((u * u).sum(1)[:, None] + (v * v).sum(1) - 2 * u @ v.T))
    return u @ v.T if kernel == "linear" else (gamma * u @ v.T + coef0) ** degree


def resampled(image, deskew, affine, bend_y, bend_x, outside=0):
    middle = (np.array(image.shape) - 1) / 2
    y, x = np.indices(image.shape)
    centre, slant = middle, 0
    if deskew and image.any():
        centre = ndimage.center_of_mass(image)
        spread = np.cov([y.ravel(), x.ravel()], aweights=image.ravel(), bias=True)
        slant = np.clip(spread[0, 1] / spread[0, 0], -1, 1) if spread[0, 0] > 1e-3 else 0
    v, u = np.tensordot(affine, [y - middle[0], x - middle[1], np.ones(image.shape)], 1)
    places = [centre[0] + v + bend_y, centre[1] + u + bend_x + slant * (v + bend_y)]
    return ndimage.map_coordinates(
        image.astype(np.float64), places, order=1, mode="grid-constant", cval=outside
    )


def direction_features(image, directions=12, grid=7):
    down, across = (ndimage.sobel(image.astype(float), axis, mode="nearest") for axis in (0, 1))
    turns = np.angle(across + 1j * down) / (2 * np.pi) * directions
    apart = abs(
        (turns[..., None] - np.arange(directions) + directions / 2) % directions - directions / 2
    )
    planes = np.hypot(down, across)[..., None] * np.maximum(1 - apart, 0)
    bells = []
    for size in image.shape:
        edges = np.linspace(size / 14, size * 13 / 14, grid + 1)
        offsets = np.arange(size) + 0.5 - (edges[:-1, None] + edges[1:, None]) / 2
        bells.append(np.exp(-((offsets * np.pi / max(edges[1] - edges[0], 1) / 2) ** 2)))
    roots = np.sqrt(np.einsum("gy,hx,yxd->ghd", *bells, planes)).ravel()
    return 1000 * roots / (np.linalg.norm(roots) or 1)
