"""From a picture and its corrected text to examples for the finder.

The text says what is written, but not where. So it is aligned with what the finder itself sees.
"""

import math

import numpy as np

from jitdigits.errors import InputError
from jitdigits.photo import lines
from jitdigits.photo.finder import voting
from jitdigits.photo.finder.cells import MINUS, NOTHING
from jitdigits.photo.finder.context import Candidate
from jitdigits.photo.finder.examples import Examples
from jitdigits.photo.reading import UNSURE, Character

MOST_ROUNDS = 3  # a correction may uncover a rival reading of the same ink, which needs its own
LEAST_DOUBT = 0.05  # that any mark of the digits' size counts with, since the finder may be wrong
ALIKE = 2.2  # that size, as a ratio of heights
FLOOR = 1e-3  # added to each probability in aligning, since the finder may be sure and wrong


def learn(seen: list[Candidate], text: str, examples: Examples) -> tuple[Examples, int]:
    """The examples with those of one more picture, and how many of its digits are still misread."""
    pairs = labelled(examples.applied_to(seen), text)
    for _ in range(MOST_ROUNDS):
        examples = examples.plus([c for c, _, _ in pairs], [label for _, label, _ in pairs])
        pairs = [pair for pair in labelled(examples.applied_to(seen), text) if not pair[2]]
        if not pairs:
            break
    return examples, len(pairs)


def labelled(seen: list[Candidate], text: str) -> list[tuple[Candidate, int, bool]]:
    """Each digit that is written or was read, its true class, and whether it was read as that."""
    written = [c for c in text if c in "0123456789" + UNSURE]
    kept, rest = voting.settled(seen)
    read = [_place(c, c.digit_presence) for c in kept if c.is_digit]
    height = float(np.median([c.height for c in read] or [c.height for c, _ in rest] or [0]))
    rest = [(c, doubt) for c, doubt in rest if height / ALIKE < c.height < height * ALIKE]
    marks = [_place(c, max(doubt, LEAST_DOUBT * c.presence)) for c, doubt in rest]
    tilt = lines.tilt_of(read)
    rows = lines.with_marks([[row] for row in lines.in_rows(read, tilt)], marks, tilt)
    places = [place for row in rows for number in row for place in number]  # as they were shown
    if len(places) < len(written):
        raise InputError(
            f"the label has {len(written)} digits, but only {len(places)} can be found to teach"
        )
    if not places:
        raise InputError("nothing is written and nothing was read, so there is nothing to teach")

    chosen = aligned(np.array([place.scores for place in places]), written)
    candidate_at, read_at = {c[:4]: c for c in seen}, {place[2:6] for place in read}
    found = []
    for k, place in enumerate(places):
        candidate, was_read = candidate_at[place[2:6]], place[2:6] in read_at
        if k in chosen and chosen[k] != UNSURE:
            found.append((candidate, int(chosen[k]), was_read and place.label == int(chosen[k])))
        # A spreadsheet drops the zeros of 007 and 1.50, so a label without them proves nothing.
        elif k not in chosen and was_read and place.label != 0:
            found.append((candidate, NOTHING, False))
    return found


def _place(c: Candidate, belief: float) -> Character:
    """With scores that add up to the belief that it is a digit."""
    return Character(c.label, c.presence, *c[:4], belief * c.p[:MINUS] / c.p[:MINUS].sum())


def aligned(scores: np.ndarray, written: list[str]) -> dict[int, str]:
    """Which of the places bears each written digit: the likeliest choice that keeps their order.

    `scores` is (places, 10). best[i, j] is the log-likelihood of j digits in the first i places.
    """
    best = np.full((len(scores) + 1, len(written) + 1), -np.inf)
    is_used = np.zeros(best.shape, bool)
    best[0, 0], columns = 0, [10 if c == UNSURE else int(c) for c in written]
    for i, p in enumerate(scores, 1):
        # Using a place for the wrong digit is likelier if there is surely some digit there.
        fits = np.log(np.append(p + 0.1 * p.sum(), p.sum())[columns] + FLOOR)
        used = np.append(-np.inf, best[i - 1, :-1] + fits)
        spare = best[i - 1] + math.log(1 - min(1, p.sum()) + FLOOR)
        best[i], is_used[i] = np.maximum(used, spare), used > spare
    chosen, j = {}, len(written)
    for i in range(len(scores), 0, -1):
        if is_used[i, j]:
            j -= 1
            chosen[i - 1] = written[j]
    return chosen
