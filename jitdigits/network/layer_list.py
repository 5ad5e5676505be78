"""From a layer list, such as conv6x5-sigmoid-mean2-dense100-relu, to layers ready to run."""

import copy
import functools
import math
import re
from collections.abc import Callable, Iterable
from types import FunctionType

from jitdigits import engine
from jitdigits.errors import InputError
from jitdigits.jit.stamps import Function, python_of
from jitdigits.network.layers import LAYERS, Layer, Padding, Shape, Shard
from jitdigits.network.weights import parameter_count

Swapper = Callable[[Function], Function]

MAX_VALUES = 1 << 27  # in all the feature maps of one image
HELP = f"the hidden layers, joined by dashes: {', '.join(LAYERS)}"
_NUMBERS = {"C": "([1-9][0-9]{0,5})", "S": "([1-9][0-9]{0,5})", "P": "([0-9]{1,2})"}


def look_up(word: str, forms: Iterable[str] = LAYERS) -> tuple[str, list[int]]:
    """A word's entry in LAYERS, and its numbers."""
    for form in forms:
        if found := re.fullmatch("".join(_NUMBERS.get(letter, letter) for letter in form), word):
            return form, list(map(int, found.groups()))
    raise ValueError(
        f"must be layers joined by dashes, each one of {', '.join(LAYERS)} "
        "(C channels or units, size S, P percent below 100)"
    )


def check(value: object) -> str:
    """The check of the `layers` setting. Takes the text, or a list of its words."""
    given = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.findall(r"[^-,\s]+", given.lower())
    for word in words or [""]:
        look_up(word)
    return "-".join(words)


def parse(text: str, image: Shape, forms: dict[str, Callable] = LAYERS) -> list[Layer]:
    """The layers, for images of this shape: channels, height, width."""
    layers: list[Layer] = []
    shape = image
    for word in text.split("-"):
        form, numbers = look_up(word, forms)
        made = forms[form](shape, *numbers)
        for layer in made if isinstance(made, list) else [made]:
            layer.word, layer.n = word, len(with_weights(layers))
            layers.append(layer)
        if min(layers[-1].target) < 1:
            raise InputError(
                f"--layers does not fit {image[1]}x{image[2]} images: only {shape[1]}x{shape[2]} "
                f"is left for {word}; use fewer or smaller layers, or --preset general"
            )
        shape = layers[-1].target
    if values_per_image(layers) > MAX_VALUES:
        raise InputError(
            f"--layers needs over {MAX_VALUES:,} values for one image; "
            "use fewer channels or smaller images"
        )
    return layers


def values_per_image(layers: list[Layer]) -> int:
    return math.prod(layers[0].source) + sum(math.prod(layer.target) for layer in layers)


def with_weights(layers: list[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.weight_shape]


def weight_shapes(layers: list[Layer]) -> list[Shape]:
    return [layer.weight_shape for layer in with_weights(layers)]


def summary(layers: list[Layer]) -> str:
    """The shape that each word of the list puts out for one image, and its weights and biases."""
    lines = [f"{'layer':<16}{'output':>12}{'weights':>12}"]
    for layer in layers:
        if not isinstance(layer, Padding):  # which is a part of the convolution after it
            count = f"{parameter_count([layer.weight_shape]):,}" if layer.weight_shape else ""
            lines.append(f"{layer.word:<16}{'x'.join(map(str, layer.target)):>12}{count:>12}")
    lines.append(f"{'in all':<28}{parameter_count(weight_shapes(layers)):>12,}")
    return "\n".join(line.rstrip() for line in lines)


def swapper(name: str) -> Swapper:
    """Gives what an engine runs for a function. It looks at each for edits only once."""
    return functools.cache(functools.partial(engine.on_engine, name))


def on_engine(swapped: Swapper, layers: list[Layer]) -> list[Layer]:
    """Copies of the layers whose passes, and any kernels that they hold, are on an engine."""
    copies = list(map(copy.copy, layers))
    for layer in copies:
        kind = type(layer)
        passes = {"forward": swapped(kind.forward), "backward": swapped(kind.backward)}
        layer.__class__ = type(kind.__name__, (kind,), passes)
        for key, value in vars(layer).items():
            if isinstance(python_of(value), FunctionType):
                setattr(layer, key, swapped(value))
    return copies


def connect(layers: list[Layer], shard: Shard, is_inspected: bool = False) -> list[Layer]:
    """Copies of the layers, with arrays to work on. Each one's x is the y of the one below.

    The backward pass stops at the lowest weights, and keeps no gradient, unless it `is_inspected`.
    """
    images = shard.x.shape[-1]
    # A gradient is needed only until the next is made from it, so two buffers alternate.
    largest = max(math.prod(shape) for layer in layers for shape in (layer.source, layer.target))
    gradients = [
        shard.buffer(("gradient", k % 2), largest * images) for k in range(len(layers) + 1)
    ]
    if is_inspected:
        shapes = [layers[0].source, *(layer.target for layer in layers)]
        gradients = [shard.buffer(k, math.prod(shape) * images) for k, shape in enumerate(shapes)]

    connected: list[Layer] = []
    x = shard.x[: math.prod(layers[0].source)].reshape(*layers[0].source, images)
    for position, layer in enumerate(map(copy.copy, layers)):
        layer.shard, layer.position, layer.needs_dx = shard, position, is_inspected or layer.n > 0
        layer.x, layer.y = x, layer.buffer("y", (*layer.target, images))
        layer.dx = gradients[position][: layer.x.size].reshape(layer.x.shape)
        layer.dy = gradients[position + 1][: layer.y.size].reshape(layer.y.shape)
        connected.append(layer)
        x = layer.y
    return connected
