"""From a layer list, such as conv6x5-sigmoid-mean2-dense100-relu, to layers ready to run."""

import copy
import math
import re
from typing import Any

from jitdigits.cnn.layers import LAYERS, Dropout, Layer, Shape
from jitdigits.errors import InputError
from jitdigits.training.memory import Memory
from jitdigits.training.workspace import Network, Shard

MAX_VALUES = 1 << 27  # in all the feature maps of one image
_NUMBERS = {"C": "([1-9][0-9]{0,5})", "S": "([1-9][0-9]{0,5})", "P": "([0-9]{1,2})"}


def look_up(word: str) -> tuple[str, list[int]]:
    """A word's entry in LAYERS, and its numbers."""
    for form in LAYERS:
        if found := re.fullmatch("".join(_NUMBERS.get(letter, letter) for letter in form), word):
            return form, list(map(int, found.groups()))
    raise ValueError(
        f"must be layers joined by dashes, each one of {', '.join(LAYERS)} "
        "(C channels or units, size S, P percent below 100)"
    )


def check(value: Any) -> str:
    """The check of the `layers` setting. Takes the text, or a list of its words."""
    given = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.findall(r"[^-,\s]+", given.lower())
    for word in words or [""]:
        look_up(word)
    return "-".join(words)


def parse(text: str, image: Shape) -> list[Layer]:
    """The layers, for images of this shape: channels, height, width."""
    layers: list[Layer] = []
    shape = image
    for word in text.split("-"):
        form, numbers = look_up(word)
        made = LAYERS[form](shape, *numbers)
        for layer in made if isinstance(made, list) else [made]:
            layer.word = word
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


def dense_stack(model: Any, hidden: list[int], activation: str, dropout: float = 0) -> list[Layer]:
    """The layers of a multilayer perceptron, up to the z of its outputs."""
    words = [word for width in hidden for word in (f"dense{width}", activation)]
    layers = []
    for layer in parse("-".join([*words, f"dense{len(model.classes_)}"]), (1, *model.image_shape_)):
        layers.append(layer)
        if dropout and layer.word == activation:
            layers.append(Dropout(layer.target, 100 * dropout))
            layers[-1].word = "dropout"
    return layers


def network(model: Any, layers: list[Layer], step: Any, **more: Any) -> Network:
    """A fitted model, as the trainer and the workspace see it. `step(shard)` lists its calls."""
    return Network(
        step=step,
        values_per_image=values_per_image(layers),
        W=model.W,
        b=model.b,
        memory=getattr(model, "memory_", None) or Memory.new(model.W, model.b),
        pixels=model.n_features_in_,
        engine=model.settings_["engine"],
        threads=model.thread_count(),
        **more,
    )


def output_of(model: Any) -> str:
    """Whether a network ends in "softmax" or "sigmoid". Only the CNN has that as a setting."""
    return model.settings_.get("output", model.output)


def values_per_image(layers: list[Layer]) -> int:
    return math.prod(layers[0].source) + sum(math.prod(layer.target) for layer in layers)


def with_weights(layers: list[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.weight_shape]


def connect(layers: list[Layer], shard: Shard) -> list[Layer]:
    """Copies of the layers, with arrays to work on. Each one's x is the y of the one below."""
    images = shard.x.shape[-1]
    # A gradient is needed only until the next is made from it, so two buffers alternate.
    largest = max(math.prod(shape) for layer in layers for shape in (layer.source, layer.target))
    gradients = [shard.buffer(("gradient", turn), largest * images) for turn in range(2)]

    connected: list[Layer] = []
    x = shard.x.reshape(*layers[0].source, images)
    for position, layer in enumerate(map(copy.copy, layers)):
        layer.shard, layer.position, layer.n = shard, position, len(with_weights(connected))
        layer.needs_dx = layer.n > 0
        layer.x, layer.y = x, layer.buffer("y", (*layer.target, images))
        layer.dx = gradients[position % 2][: layer.x.size].reshape(layer.x.shape)
        layer.dy = gradients[1 - position % 2][: layer.y.size].reshape(layer.y.shape)
        connected.append(layer)
        x = layer.y
    return connected
