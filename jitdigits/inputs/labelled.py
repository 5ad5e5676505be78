"""Images with their labels, as every reader returns them."""

from typing import Any, NamedTuple, Self

import numpy as np

from jitdigits.inputs import arrays


class _Pair(NamedTuple):
    images: np.ndarray  # uint8, (n, height, width)
    labels: np.ndarray  # (n,), whole numbers or words


class Labelled(_Pair):
    # Where each image came from, as columns by their headings: its index, and any id or file name.
    origin: dict[str, np.ndarray] = {}
    in_training: int | None = None  # of a test set: how many of its images are training images too

    @classmethod
    def checked(cls, images: np.ndarray, labels: Any) -> Self:
        """Apply the rules for labels, and one more for files: "7" is 7."""
        labels = arrays.as_labels(labels, len(images))
        if labels.dtype.kind == "U" and all(_is_number(word) for word in np.unique(labels)):
            labels = labels.astype(np.int64)
        return cls(images, labels)

    def take(self, which: slice | np.ndarray) -> Self:
        origin = {heading: column[which] for heading, column in self.origin.items()}
        return type(self)(self.images[which], self.labels[which]).coming_from(origin)

    def coming_from(self, origin: dict[str, np.ndarray]) -> Self:
        self.origin = origin
        return self


def _is_number(word: str) -> bool:
    return word.removeprefix("-").isdecimal() and len(word) < 18 and str(int(word)) == word
