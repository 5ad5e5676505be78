"""The CNN's layer list, such as conv6x5-sigmoid-mean2-dense100-relu, and the shapes it gives."""

import re
from typing import Any, NamedTuple

from jitdigits.errors import InputError

Shape = tuple[int, int, int]  # maps, height, width

SYNTAX = "conv6x5 (6 maps, 5x5), max2, mean2, relu, sigmoid, dense100"
_N = r"([1-9][0-9]{0,5})"
_WORD = re.compile(rf"(conv){_N}x{_N}|(max|mean|dense){_N}|(relu|sigmoid)")


class Layer(NamedTuple):
    kind: str
    source: Shape
    target: Shape
    window: tuple[int, int]

    @property
    def has_weights(self) -> bool:
        return self.kind in ("conv", "dense")

    @property
    def weight_shape(self) -> tuple[int, ...]:
        if self.kind == "dense":
            return self.target[0], self.source[0] * self.source[1] * self.source[2]
        return self.target[0], self.source[0], *self.window


def layer_list(value: Any) -> str:
    """The check of the `layers` setting. Takes the text, or a list of its words."""
    given = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.findall(r"[^-,\s]+", given.lower())
    if not words or not all(map(_WORD.fullmatch, words)):
        raise InputError(f"must be layers joined by dashes, each like one of {SYNTAX}")
    return "-".join(words)


def parse(text: str, image_shape: tuple[int, ...], classes: int) -> list[Layer]:
    """The layers, ending with a dense one that has an output for each class."""
    layers, shape = [], (1, image_shape[0], image_shape[1])
    for word in [*text.split("-"), f"dense{classes}"]:
        kind, sizes = re.findall("[a-z]+", word)[0], [int(n) for n in re.findall("[0-9]+", word)]
        maps, height, width = target = shape
        window = (1, 1)
        if kind == "conv":
            window, target = (
                (sizes[1], sizes[1]),
                (sizes[0], height - sizes[1] + 1, width - sizes[1] + 1),
            )
        elif kind in ("max", "mean"):
            window, target = (sizes[0], sizes[0]), (maps, height // sizes[0], width // sizes[0])
        elif kind == "dense":
            window, target = (height, width), (sizes[0], 1, 1)
        if min(target) < 1:
            raise InputError(
                f"--layers {text} does not fit {image_shape[0]}x{image_shape[1]} images: only "
                f"{height}x{width} is left for {word}; use fewer or smaller layers"
            )
        layers.append(Layer(kind, shape, target, window))
        shape = target
    return layers
