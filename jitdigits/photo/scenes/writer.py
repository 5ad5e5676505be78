"""A random writer: one hand or font, who writes digits, numbers and words on a canvas.

The figures here and in layouts.py and paper.py are ranges and shares to draw from, not thresholds.
Lengths are in heights of a digit unless they say otherwise.
"""

import math

from jitdigits.photo.finder.cells import COMMA, IGNORED, LETTER, MINUS, OPERATOR, POINT, Symbol
from jitdigits.photo.scenes import glyphs
from jitdigits.photo.scenes.canvas import Canvas, Pen
from jitdigits.photo.scenes.glyphs import Glyph, Stock, upright

LETTERS = "eeeeeettttaaaaooooiiiinnnnsssshhrrrrddllluuccmmwfggyppbbvkjxqz"  # about as in English
LIKE_DIGITS = "OoIlSsZzgqBbGDQiJT"  # a word of these alone might be a number
GAPS = {"touching": (-0.14, 0.08), "near": (0.03, 0.4), "apart": (0.3, 1.6)}


class Writer:
    def __init__(
        self, canvas: Canvas, stock: Stock, height: float, darkness: float, is_print: bool
    ) -> None:
        self.canvas, self.stock, self.height, self.is_print = canvas, stock, height, is_print
        self.random = random = canvas.random
        self.uniform = uniform = random.uniform
        self.font = random.choice(stock.fonts if is_print else stock.scripts)
        self.share_of_paths = random.choice([0.1, 0.25, 0.5])
        self.wide = math.exp(uniform(-0.3, 0.1) if is_print else random.triangular(-0.6, 0.4, -0.1))
        self.slant = 0 if is_print else random.triangular(-0.3, 0.5, 0)
        self.unsteady = 0 if is_print else uniform(0.3, 1)
        self.sizes_vary = 0 if is_print else random.choice([0, 0, 0.2, 0.35])
        self.spacing = random.choices(list(GAPS), [0, 4, 1] if is_print else [4, 4, 2])[0]
        self.share_of_bits = random.choice([0, 0, 0, 0, 0.3, 0.8])  # of zeros and ones
        radius = height * random.choice([uniform(0.015, 0.05), uniform(0.02, 0.11)])
        self.pen = Pen(radius, darkness, random.choice([0, 0, 0, uniform(0, 1), 1]))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def label(self) -> int:
        return self.random.choice((0, 0, 1) if self.chance(self.share_of_bits) else range(10))

    def digit(
        self, label: int, x: float, y: float, size: float = 1, centred: bool = False
    ) -> float:
        """Write a digit from x onwards, or centred there. Returns its width in pixels."""
        if label == 1 and not self.is_print and self.chance(0.07):  # as straight as a ruler
            half, width = self.height * size / 2, 2 * self.pen.radius
            x += 0 if centred else width / 2
            drawn = self.canvas.stroke((x, y - half), (x, y + half), self.pen)
        else:
            drawn, width = self._draw(self._form_of(label), x, y, size, centred)
        self.canvas.symbols.append(drawn._replace(label=label, is_print=self.is_print))
        return width

    def _form_of(self, label: int) -> Glyph:
        glyph = self.font[str(label)]
        if self.is_print:
            return glyph
        if self.chance(0.08):
            return upright(glyph.path[:, :2], glyph.path[:, 2])
        shapes = self.stock.paths if self.chance(self.share_of_paths) else self.stock.mnist
        return self.random.choice(shapes[label])

    def number(self, x: float, y: float, end: float) -> float:
        """Write digits from x, perhaps with a sign and separators. Returns where they end."""
        height, uniform = self.height, self.uniform
        count = self.random.choice([1, 1, 2, 2, 3, 4, 5, 6, 8])
        zeros = self.random.randrange(count) if self.chance(0.3) else 0  # a round amount
        zero_size = uniform(0.5, 1) if self.chance(0.5) and not self.is_print else 1
        are_tied = self.spacing != "apart" and not self.is_print and self.chance(0.4)
        if self.chance(0.1):
            x = self.minus(x, y)
        elif self.chance(0.15):
            x = self.operator(x, y)
        elif self.chance(0.08) and not self.is_print:
            length = height * uniform(1.5, 4)
            x = self.filler(x + length, y + height * uniform(-0.2, 0.4), length)
        for left in range(count, 0, -1):
            if x > end:
                return x
            is_zero, gap = left <= zeros, height * uniform(*GAPS[self.spacing])
            label, size = (0, zero_size) if is_zero else (self.label(), 1)
            size = max(0.5, size * math.exp(self.sizes_vary * uniform(-1, 1)))
            middle = y + height * (1 - size) * uniform(-0.4, 0.45)
            width = self.digit(label, x, middle, size)
            if label == 5 and not self.is_print and self.chance(0.1):  # a roof that flies on
                start = x + 0.7 * width, middle - 0.48 * height
                tip = start[0] + height * uniform(0.4, 1.1), start[1] - height * uniform(0.05, 0.3)
                self.canvas.stroke(start, tip, self.pen, uniform(-0.05, 0.1))
            if label == 1:
                gap = max(gap, 0.13 * height, 3 * self.pen.radius)
            if is_zero and are_tied and left > 1:  # the pen runs on from one zero to the next
                top = middle - height * size * uniform(0.3, 0.5)
                ends = (x + width / 2, top), (x + 1.4 * width + gap, top + uniform(-1, 1))
                self.canvas.stroke(*ends, self.pen, uniform(-0.15, 0.05))
            x += width + gap
            if left > 1 and self.chance(0.3 if left in (3, 4) else 0.06):
                x = self._separator(x - gap / 2, y) + max(gap / 2, 0)
        if self.chance(0.08):
            x = self._separator(x, y)
        if self.chance(0.12):
            x = self.minus(x, y, longest=3) if self.chance(0.6) else self.operator(x, y)
        elif self.chance(0.03):  # as in 2x
            x = self._letter(self.random.choice("xxxyan"), x + 0.1 * height, y, LETTER)
        return x

    def word(self, x: float, y: float, end: float) -> float:
        letters = "".join(self.random.choices(LETTERS, k=max(1, self.random.randint(0, 9))))
        letters = self.random.choice([letters, letters, letters.title(), letters.upper()])
        is_clear = bool(set(letters) - set(LIKE_DIGITS))
        for letter in letters:
            if x < end:
                x = self._letter(letter, x, y, LETTER if is_clear else IGNORED)
        if len(letters) == 1 and is_clear and not self.is_print and self.chance(0.6):
            size, form = self.uniform(0.4, 0.7), self._form_of(self.random.choice([1, 1, 2, 2, 3]))
            drawn, width = self._draw(form, x, y + self.height * (0.6 - size / 2), size)
            self.canvas.symbols.append(drawn._replace(label=LETTER))  # a subscript is no number
            x += width
        elif self.chance(0.2):
            x += self._draw(self.font[self.random.choice(":::?!)")], x, y)[1]
        return x

    def _letter(self, letter: str, x: float, y: float, label: int) -> float:
        is_own = self.is_print or self.chance(0.6)
        font = self.font if is_own else self.random.choice(self.stock.scripts)
        drawn, width = self._draw(font[letter], x, y, 1 + self.unsteady * self.uniform(-0.1, 0.25))
        self._note(drawn._replace(is_print=self.is_print), label)
        return x + width

    def _draw(
        self, glyph: Glyph, x: float, y: float, size: float = 1, centred: bool = False
    ) -> tuple[Symbol, float]:
        def jitter(most: float) -> float:
            return self.unsteady * self.uniform(-most, most)

        radius = 0 if self.is_print else min(self.pen.radius, 0.11 * self.height * size)
        down = self.height * size * (1 + jitter(0.17)) - 2 * radius
        across = down * min(self.wide * (1 + jitter(0.22)), 1.45 / max(glyph.width, 0.1))
        width = across * glyph.width + 2 * radius
        pen = Pen(radius, self.pen.darkness * (0.85 + jitter(0.15)), self.pen.own_share)
        x, y = x if centred else x + width / 2, y + self.height * jitter(0.12)
        wobble = 0.13 * self.unsteady
        if not self.is_print and self.chance(0.025):  # the pen goes over it again
            self.canvas.glyph(glyph, x + jitter(1.5), y, (across, down), pen, self.slant, wobble)
        return self.canvas.glyph(glyph, x, y, (across, down), pen, self.slant, wobble), width

    def _note(self, drawn: Symbol, label: int) -> None:
        self.canvas.symbols.append(drawn._replace(label=label, height=self.height))

    def minus(self, x: float, y: float, longest: float = 0.8) -> float:
        length = self.height * self.uniform(0.3, longest)
        y += self.height * self.uniform(-0.12, 0.18)
        rise = length * self.unsteady * self.uniform(-0.15, 0.1)
        drawn = self.canvas.stroke((x, y), (x + length, y + rise), self.pen)
        if length < 1.3 * self.height:
            self._note(drawn, MINUS if length < self.height else IGNORED)
        return x + length + self.height * self.uniform(0.1, 0.45)

    def filler(self, x: float, y: float, length: float) -> float:
        """A long stroke that ends at x, and may lead into what follows. It is no minus."""
        start = x - length, y + length * self.uniform(-0.05, 0.05)
        self.canvas.stroke(start, (x, y), self.pen, self.uniform(-0.02, 0.02))
        return x + self.height * self.uniform(-0.25, 0.5)

    def _separator(self, x: float, y: float) -> float:
        height, uniform = self.height, self.uniform
        x, y = x + height * uniform(0.1, 0.25), y + height * uniform(0.28, 0.5)
        if self.chance(0.55):
            dot = self.pen._replace(radius=max(self.pen.radius, height * uniform(0.035, 0.08)))
            self._note(self.canvas.stroke((x, y), (x + 0.03 * height, y), dot), POINT)
        else:
            tail = x - height * uniform(0, 0.18), y + height * uniform(0.2, 0.42)
            self._note(self.canvas.stroke((x, y), tail, self.pen, uniform(0, 0.25)), COMMA)
        return x + height * uniform(0.1, 0.3)

    def operator(self, x: float, y: float) -> float:
        """Such as +, $ or a bracket. Returns where it ends."""
        if self.chance(0.2):
            return self.bracket(x, y, self.uniform(1, 1.5), self.random.randrange(glyphs.BARS))
        if self.is_print or self.chance(0.3):
            glyph = self.font[self.random.choice("$$$##%&*=++")]
            size = self.uniform(0.7, 1.15)
        else:
            glyph, size = self.random.choice(self.stock.signs), self.uniform(0.5, 1.1)
        drawn, width = self._draw(glyph, x, y, size / max(1, glyph.width))
        self._note(drawn, OPERATOR)
        return x + width + self.height * self.uniform(0.05, 0.5)

    def bracket(self, x: float, y: float, size: float, kind: int) -> float:
        """`kind` is its place in BRACKETS. A tall one is upright, and not as wide in proportion."""
        glyph, down = self.random.choice(self.stock.brackets[kind]), self.height * size
        across, slant = down * self.uniform(0.25, 1.1), self.slant / size
        width = across * glyph.width + 2 * self.pen.radius
        drawn = self.canvas.glyph(glyph, x + width / 2, y, (across, down), self.pen, slant, 0.04)
        self.canvas.symbols.append(drawn._replace(label=OPERATOR))
        return x + width + self.height * self.uniform(0.05, 0.4)
