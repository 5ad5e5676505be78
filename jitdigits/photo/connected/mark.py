"""A piece of ink, and its measures."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

# A mark is bent if its variance across is this share of that along it, and of its stroke squared.
BENT, BENT_IN_STROKES = 0.02, 0.4
ALONG_EDGE = 0.65  # the share of a mark near the picture's edge at which it runs along it


class Mark(NamedTuple):
    """Some connected ink, or several strokes that belong together."""

    points: np.ndarray  # (n, 2): x and y
    box: tuple[int, int, int, int]  # left, top, right, bottom
    level: float  # how dark it is
    stroke: float  # how wide its line is
    on_edge: float  # the share of it that runs along the picture's edge

    @property
    def width(self) -> int:
        return self.box[2] - self.box[0]

    @property
    def height(self) -> int:
        return self.box[3] - self.box[1]

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    @property
    def is_bent(self) -> bool:
        across, along = np.linalg.eigvalsh(np.cov(self.sample(200).T))
        return bool(across > max(BENT * along, BENT_IN_STROKES * self.stroke**2))

    @property
    def slenderness(self) -> float:
        return self.size / self.stroke

    @property
    def is_along_edge(self) -> bool:
        return self.on_edge > ALONG_EDGE

    def sample(self, count: int) -> np.ndarray:
        return self.points[:: 1 + len(self.points) // count]

    def joined(self, other: Self) -> Self:
        a, b = self.box, other.box
        box = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
        return self._replace(points=np.concatenate([self.points, other.points]), box=box)

    def ink(self, darkness: np.ndarray) -> np.ndarray:
        """This mark alone, with its soft edge: paper is 0 and ink 1."""
        left, top = max(0, self.box[0] - 2), max(0, self.box[1] - 2)
        crop = darkness[top : self.box[3] + 2, left : self.box[2] + 2]
        mine = np.zeros(crop.shape, bool)
        mine[self.points[:, 1] - top, self.points[:, 0] - left] = True
        return (crop / self.level).clip(0, 1) * ndimage.maximum_filter(mine, 3)
