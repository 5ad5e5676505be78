"""Convolution and pooling, each forward beside its backward.

A map is stored (height, width, channels), with the channels padded to a multiple of LANES. Row s of
`a` holds all the maps of image s, and `da` their gradients; a `layer` record (see
jitdigits/convnet.py) says where its own are. A dense layer is a convolution as large as its input.
"""

from typing import Any

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import ZERO
from jitdigits.kernels.product import LANES, add_product
from jitdigits.kernels.simd import load, store, where

# A layer's tables of offsets, in the order in which jitdigits/convnet.py builds them.
PLACES, OUTPUTS, PATCH, WEIGHT_ROWS, MAPS, MAP_RUNS, TRANSPOSED_ROWS, PATCH_RUNS = range(8)


@kernel
def table(layer: Any, tables: np.ndarray, name: int) -> np.ndarray:
    return tables[layer.tables[name] : layer.tables[name + 1]]


@kernel
def conv_forward(layer: Any, tables: np.ndarray, weights: np.ndarray, a: np.ndarray) -> None:
    """z[place, map] = b[map] + Σ over the patch at that place of x * W"""
    flat, count = a.reshape(-1), len(a) * layer.out_height * layer.out_width
    places, outputs = table(layer, tables, PLACES)[:count], table(layer, tables, OUTPUTS)[:count]
    for c in range(0, layer.out_channels, LANES):
        bias = load(weights, layer.bias + c, LANES)
        for m in range(count):
            store(flat, np.int64(outputs[m]) + c, bias)
    patch, rows = table(layer, tables, PATCH), table(layer, tables, WEIGHT_ROWS)
    add_product(flat, places, patch, weights, rows, flat, outputs, table(layer, tables, MAP_RUNS))


@kernel
def conv_backward(
    layer: Any,
    tables: np.ndarray,
    transposed: np.ndarray,
    a: np.ndarray,
    da: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """db += Σ over places of dz;  dW += Σ over places of x * dz;  dx = Σ over maps of dz * W"""
    x, d, count = a.reshape(-1), da.reshape(-1), len(a) * layer.out_height * layer.out_width
    places, outputs = table(layer, tables, PLACES)[:count], table(layer, tables, OUTPUTS)[:count]
    for c in range(0, layer.out_channels, LANES):
        total = load(gradient, layer.bias + c, LANES)
        for m in range(count):
            total = total + load(d, np.int64(outputs[m]) + c, LANES)
        store(gradient, layer.bias + c, total)
    patch, rows = table(layer, tables, PATCH), table(layer, tables, WEIGHT_ROWS)
    add_product(x, patch, places, d, outputs, gradient, rows, table(layer, tables, MAP_RUNS))

    if layer.source > 0:  # the image itself needs no gradient
        da[:, layer.source : layer.target] = 0
        maps, rows = table(layer, tables, MAPS), table(layer, tables, TRANSPOSED_ROWS)
        add_product(d, outputs, maps, transposed, rows, d, places, table(layer, tables, PATCH_RUNS))


@kernel
def pool_forward(layer: Any, tables: np.ndarray, is_max: bool, a: np.ndarray) -> None:
    """Each window's largest value, or its mean."""
    count, window = len(a) * layer.out_height * layer.out_width, table(layer, tables, PATCH)
    places, outputs = table(layer, tables, PLACES), table(layer, tables, OUTPUTS)
    share = np.float32(1 if is_max else 1 / len(window))
    for c in range(0, layer.out_channels, LANES):
        for m in range(count):
            corner = np.int64(places[m]) + c
            result = load(a, corner, LANES)
            for k in range(1, len(window)):
                value = load(a, corner + window[k], LANES)
                result = where(value > result, value, result) if is_max else result + value
            store(a, np.int64(outputs[m]) + c, result * share)


@kernel
def pool_backward(
    layer: Any, tables: np.ndarray, is_max: bool, a: np.ndarray, da: np.ndarray
) -> None:
    """The gradient goes to the first of a window's largest values, or to all in equal shares."""
    count, window = len(a) * layer.out_height * layer.out_width, table(layer, tables, PATCH)
    places, outputs = table(layer, tables, PLACES), table(layer, tables, OUTPUTS)
    share = np.float32(1 if is_max else 1 / len(window))
    if layer.target - layer.source > len(window) * (layer.end - layer.target):
        da[:, layer.source : layer.target] = 0  # the last rows or columns fit in no window
    for c in range(0, layer.out_channels, LANES):
        for m in range(count):
            corner, output = np.int64(places[m]) + c, np.int64(outputs[m]) + c
            largest, gradient = load(a, output, LANES), load(da, output, LANES) * share
            for k in range(len(window)):
                given = gradient
                if is_max:
                    given = where(load(a, corner + window[k], LANES) >= largest, gradient, ZERO)
                    gradient = gradient - given
                store(da, corner + window[k], given)
