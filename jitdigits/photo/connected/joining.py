"""Joining the separate strokes of one symbol. Lengths are in heights of a symbol."""

import numpy as np
from scipy import spatial

from jitdigits.photo.connected.mark import Mark

FARTHEST = 0.4  # marks that are further apart are never joined
FULL_HEIGHT, MANY = 0.7, 4  # with this many marks so tall, the main mark is a whole symbol
WIDEST, WIDEST_OF_MANY, TALLEST_OF_MANY = 1.7, 1.45, 1.5  # of a joined symbol
SPECK = 2.2  # in widths of its own stroke
FLAT, PART = 0.42, 0.78  # the heights of a roof or foot, and of a part of a symbol

# The gap that may lie between two strokes, for each way in which they can belong together.
SKIPPED_PEN, SPECK_GAP, ROOF_GAP, CORNER_GAP, OVERLAID_GAP = 0.035, 0.08, 0.27, 0.14, 0.08
STACKED_GAP, STACKED_PART_GAP = 0.09, 0.22


def join_strokes(marks: list[Mark], main: Mark) -> list[Mark]:
    """Join the closest pairs first, as long as the result is still shaped like one symbol."""
    boxes, pairs = np.array([mark.box for mark in marks]), []
    for i, mark in enumerate(marks):
        apart = np.maximum(boxes[i, :2] - boxes[:i, 2:], boxes[:i, :2] - boxes[i, 2:]).max(axis=1)
        if len(near := np.flatnonzero(apart < FARTHEST * main.size)):
            tree = spatial.KDTree(mark.sample(1000))
            pairs += [(tree.query(marks[j].sample(300))[0].min(), i, j) for j in near]

    groups, owner = dict(enumerate(marks)), np.arange(len(marks))
    many = sum(mark.height > FULL_HEIGHT * main.height for mark in marks) >= MANY
    for gap, i, j in sorted(pairs):
        big, small = sorted((owner[i], owner[j]), key=lambda group: -groups[group].height)
        if big != small and _belong(groups[big], groups[small], gap, main, many):
            groups[big] = groups[big].joined(groups.pop(small))
            owner[owner == small] = big
    return list(groups.values())


def _belong(big: Mark, small: Mark, gap: float, main: Mark, many: bool) -> bool:
    both = big.joined(small)
    size = max(both.height, main.height)
    is_wider = both.width > 1.1 * max(big.width, small.width)
    if is_wider and both.width > (WIDEST_OF_MANY if many else WIDEST) * size:
        return False
    if many and both.height > TALLEST_OF_MANY * max(main.height, PART * big.height):
        return False
    is_part = small.height < PART * both.height
    if is_part and gap <= max(2.5, SKIPPED_PEN * size):
        return True
    if small.is_along_edge > big.is_along_edge or small.level < big.level / 2:
        return False
    if small.size < SPECK * small.stroke:
        return gap < SPECK_GAP * size
    if small.height < FLAT * size:  # the roof of a 5, the foot of a 1
        return gap < ROOF_GAP * size
    overlap = (big.width + small.width - both.width) / min(big.width, small.width)
    if big.height + small.height < 1.25 * both.height:  # one above the other
        are_parts = many or max(big.width / big.height, small.width / small.height) > 1.25
        return overlap > 0 and gap < (STACKED_PART_GAP if are_parts else STACKED_GAP) * both.height
    if is_part and both.width < 1.1 * size:  # the open corner of a 4, which ends above its foot
        return gap < CORNER_GAP * size and small.box[3] < big.box[3] - size / 5
    return overlap > PART and gap < OVERLAID_GAP * size
