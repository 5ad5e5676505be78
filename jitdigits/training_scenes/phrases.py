"""What people write on a line: numbers, dates, words and sums, and what they ring or strike out.

Each function writes from x, along y, stops soon after `end`, and returns where it has stopped.
"""

import math

import numpy as np

from jitdigits.photo.finder.cells import IGNORED, LETTER, PUZZLE
from jitdigits.training_scenes import glyphs
from jitdigits.training_scenes.writer import GAPS, Writer

LETTERS = "eeeeeettttaaaaooooiiiinnnnsssshhrrrrddllluuccmmwfggyppbbvkjxqz"  # about as in English
LIKE_DIGITS = "OoIlSsZzgqBbGDQiJT"  # a short word of these alone might be a number


def digits(hand: Writer, x: float, y: float, count: int, size: float = 1) -> float:
    for k in range(count):
        x += hand.height * hand.uniform(0, 0.35) if k else 0
        x += hand.digit(hand.label(), x, y, size)
    return x


def number(hand: Writer, x: float, y: float, end: float) -> float:
    """Perhaps with a sign and separators."""
    height, uniform, by_hand = hand.height, hand.uniform, not hand.is_print
    count = hand.random.choice([1, 1, 2, 2, 3, 4, 5, 6, 8, 10])
    zeros = hand.random.randrange(count) if hand.chance(0.18) else 0  # a round amount
    zero_size = uniform(0.5, 1) if by_hand and hand.chance(0.5) else 1
    are_tied = by_hand and hand.spacing != "apart" and hand.chance(0.4)
    if hand.chance(0.1):
        x = hand.minus(x, y)
    elif hand.chance(0.12):
        x = hand.operator(x, y)
    elif by_hand and hand.chance(0.06):
        length = height * uniform(1.5, 4)
        x = hand.filler(x + length, y + height * uniform(-0.2, 0.4), length)
    for left in range(count, 0, -1):
        if x > end:
            return x
        is_zero, gap = left <= zeros, height * uniform(*GAPS[hand.spacing])
        label, size = (0, zero_size) if is_zero else (hand.label(), 1)
        size = max(0.5, size * math.exp(hand.sizes_vary * uniform(-1, 1)))
        middle = y + height * (1 - size) * uniform(-0.4, 0.45)
        width = hand.digit(label, x, middle, size)
        if label == 5 and by_hand and hand.chance(0.1):  # a roof that flies on
            start = x + 0.7 * width, middle - 0.48 * height
            tip = start[0] + height * uniform(0.4, 1.1), start[1] - height * uniform(0.05, 0.3)
            hand.canvas.stroke(start, tip, hand.pen, uniform(-0.05, 0.1))
        if label == 1:
            gap = max(gap, 0.13 * height, 3 * hand.pen.radius)
        if is_zero and are_tied and left > 1:  # the pen runs on from one zero to the next
            top = middle - height * size * uniform(0.3, 0.5)
            ends = (x + width / 2, top), (x + 1.4 * width + gap, top + uniform(-1, 1))
            hand.canvas.stroke(*ends, hand.pen, uniform(-0.15, 0.05))
        x += width + gap
        if left > 1 and hand.chance(0.25 if left in (3, 4) else 0.05):
            x = hand.separator(x - gap / 2, y) + max(gap / 2, 0)
    if hand.chance(0.08):
        x = hand.separator(x, y)
    if hand.chance(0.12):
        x = hand.minus(x, y, longest=3) if hand.chance(0.6) else hand.operator(x, y)
    elif hand.chance(0.05):  # as in 2x and 5 kg
        x = hand.variable(x + height * uniform(0.05, 0.4), y)
        x = hand.letter(hand.random.choice("gmlhs"), x, y) if hand.chance(0.3) else x
    return x


def date(hand: Writer, x: float, y: float, end: float) -> float:
    """Or a time, a score or a telephone number: groups of digits, with one sign between them."""
    sign = hand.random.choice(
        [hand.slash, hand.slash, hand.slash, hand.colon, hand.colon, hand.minus]
    )
    for k in range(hand.random.choice([2, 3])):
        x = sign(x + hand.height * hand.uniform(0, 0.12), y) if k else x
        x = digits(hand, x, y, hand.random.choice([2, 4] if k == 2 else [1, 2, 2]))
    return x


def word(hand: Writer, x: float, y: float, end: float) -> float:
    random = hand.random
    if hand.chance(0.35 if hand.height > 23 else 0.12):
        x = hand.variable(x, y)
        return hand.subscript(x, y) if hand.chance(0.7) else x
    if not hand.is_print and hand.stock.words and hand.chance(0.5):
        x = hand.real_word(x, y, end)
    else:
        alphabet = random.choice([LETTERS, LETTERS, LETTERS + 2 * LIKE_DIGITS.lower()])
        letters = "".join(random.choices(alphabet, k=random.randint(1, 9)))
        letters = random.choice([letters, letters, letters.title(), letters.upper()])
        is_clear = len(letters) + hand.is_print > 2 or set(letters) - set(LIKE_DIGITS)
        spacing = (
            0 if hand.is_print else hand.height * random.choice([0, hand.uniform(-0.05, 0.25)])
        )
        for letter in letters:
            if x < end:
                x = hand.letter(letter, x, y, LETTER if is_clear else IGNORED) + spacing
    if hand.chance(0.25):
        x = random.choice([hand.colon, hand.colon, hand.separator])(x, y)
    elif hand.chance(0.06):
        x = hand.letter(random.choice("?!)"), x, y)
    return x


def term(hand: Writer, x: float, y: float, end: float) -> float:
    """A part of a sum, as in "12 +", "3x =" or "(4 - y) x"."""
    height, uniform, kind = hand.height, hand.uniform, 2 * hand.random.randrange(glyphs.BARS // 2)
    in_brackets, size = hand.chance(0.3), uniform(1.1, 1.7)
    if in_brackets:
        x = hand.bracket(x, y, size, kind)
    for k in range(hand.random.choice([1, 2]) if in_brackets else 1):
        if k:
            x = hand.random.choice([hand.operator, hand.minus, hand.separator])(x, y)
        count = hand.random.choice([0, 1, 1, 1, 2, 2, 3])
        x = digits(hand, x, y, count) + height * uniform(0.05, 0.3)
        if not count or hand.chance(0.15):
            x = hand.variable(x, y) + height * uniform(0.05, 0.3)
    if in_brackets:
        x = hand.bracket(x, y, size, kind + 1)
    return (hand.minus if hand.chance(0.2) else hand.operator)(x + height * uniform(0, 0.3), y)


def ringed(hand: Writer, x: float, y: float, end: float) -> float:
    height, uniform = hand.height, hand.uniform
    down, room = height * uniform(0.72, 1.3), height * uniform(0.25, 0.8)
    last = digits(hand, x + room, y, hand.random.choice([1, 1, 1, 2, 2, 3])) + room
    across, angles = (last - x) / 2, uniform(0, 7) + np.linspace(0, uniform(5.9, 7.6), 400)
    radii = np.linspace(1, uniform(0.9, 1.15), 400)  # the pen seldom ends where it began
    radii /= (np.cos(angles) ** 8 + np.sin(angles) ** 8) ** hand.random.choice([0, 0, 0.03, 0.12])
    path = np.stack([radii * np.cos(angles), radii * np.sin(angles), 0 * radii], axis=1)
    place = x + across + height * uniform(-0.1, 0.1), y + height * uniform(-0.15, 0.15)
    ring, pen = glyphs.Glyph(path.astype(np.float32), 2), hand.pen._replace(own_share=0)
    hand.canvas.glyph(ring, *place, (across, down), pen, hand.slant / 2, uniform(0, 0.08))
    return last


def struck(hand: Writer, x: float, y: float, end: float) -> float:
    """With a line or two, a cross or a zigzag. One line through one digit might be a 7's bar."""
    height, uniform, canvas, count = (
        hand.height,
        hand.uniform,
        hand.canvas,
        hand.random.randint(1, 4),
    )
    first, last = len(canvas.symbols), digits(hand, x, y, count)
    canvas.symbols[first:] = [symbol._replace(label=PUZZLE) for symbol in canvas.symbols[first:]]
    strokes = hand.random.choice([1, 1, 1, 2, 2, 5]) + (count == 1)
    steep = hand.random.choice([0.15, 0.15, 0.5])
    for k in range(strokes):
        rise, level = height * steep * uniform(0.2, 1) * (-1) ** k, y + height * uniform(-0.2, 0.2)
        rise *= hand.random.choice([1, 1, -1]) if strokes == 1 else 1
        ends = (
            (x - height * uniform(0, 0.5), level + rise),
            (last + height * uniform(0, 0.5), level - rise),
        )
        canvas.stroke(*ends, hand.pen, uniform(-0.03, 0.03))
    return last + height / 3


def fraction(hand: Writer, x: float, y: float, end: float) -> float:
    """A stacked one, perhaps behind a whole number."""
    height, uniform, size = hand.height, hand.uniform, hand.uniform(0.55, 1)
    x = digits(hand, x, y, hand.random.choice([0, 0, 1, 2])) + height * uniform(0.1, 0.4)
    last = x
    for side in (-1, 1):
        level, start = (
            y + side * height * (size / 2 + uniform(0.08, 0.3)),
            x + height * uniform(0.05, 0.35),
        )
        last = max(last, digits(hand, start, level, hand.random.choice([1, 1, 1, 2]), size))
    last += height * uniform(0, 0.3)
    bar = hand.canvas.stroke((x, y), (last, y + (last - x) * uniform(-0.12, 0.05)), hand.pen)
    hand.canvas.symbols.append(bar._replace(label=PUZZLE, height=height * size))
    return last
