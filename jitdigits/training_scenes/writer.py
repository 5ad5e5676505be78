"""One hand or one font, which puts digits, signs and letters on a canvas.

The figures here and in phrases.py, layouts.py and paper.py are ranges and shares to draw from.
Lengths are in heights of a digit unless they say otherwise.
"""

import math

from jitdigits.photo.finder import cells
from jitdigits.photo.finder.cells import IGNORED, LETTER, OPERATOR, Symbol
from jitdigits.training_scenes import glyphs
from jitdigits.training_scenes.canvas import Canvas, Pen
from jitdigits.training_scenes.glyphs import Glyph, Stock, upright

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
        self.hand = random.choice(stock.hands) if stock.hands and self.chance(0.55) else None
        self.wide = math.exp(uniform(-0.3, 0.1) if is_print else random.triangular(-0.6, 0.4, -0.1))
        self.slant = 0 if is_print else random.triangular(-0.3, 0.5, 0)
        self.unsteady = 0 if is_print else uniform(0.3, 1)
        self.sizes_vary = 0 if is_print else random.choice([0, 0, 0.2, 0.35])
        self.spacing = random.choices(list(GAPS), [0, 4, 1] if is_print else [4, 4, 2])[0]
        self.share_of_bits = random.choice([0] * 8 + [0.3, 0.8])  # of zeros and ones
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
        if label == 1 and not self.is_print and self.chance(0.12):  # as straight as a ruler
            half, lean = self.height * size / 2, self.random.choice([0, self.slant])
            if centred and self.chance(0.5):  # with no digit beside it, it cannot be a slash
                lean = self.uniform(-0.35, 0.8)
            width = 2 * (self.pen.radius + half * abs(lean))
            x += 0 if centred else width / 2
            drawn = self.canvas.stroke(
                (x + lean * half, y - half), (x - lean * half, y + half), self.pen
            )
        else:
            drawn, width = self._draw(self._form_of(label), x, y, size, centred)
        self.canvas.symbols.append(drawn._replace(label=label, is_print=self.is_print))
        return width

    def _form_of(self, label: int) -> Glyph:
        glyph = self.font[str(label)]
        if self.is_print:
            return glyph
        if self.hand and self.hand[label] and self.chance(0.85):
            return self.random.choice(self.hand[label])
        if self.chance(0.1):
            return upright(glyph.path[:, :2], glyph.path[:, 2])
        shapes = self.stock.paths if self.chance(self.share_of_paths) else self.stock.mnist
        return self.random.choice(shapes[label])

    def letter(self, letter: str, x: float, y: float, label: int = LETTER) -> float:
        """This and the methods below write from x onwards, and return where they end."""
        is_own = self.is_print or self.chance(0.7)
        glyph = (self.font if is_own else self.random.choice(self.stock.scripts))[letter]
        drawn, width = self._draw(glyph, x, y, 1 + self.unsteady * self.uniform(-0.1, 0.25))
        self.note(drawn._replace(is_print=self.is_print), label)
        return x + width

    def variable(self, x: float, y: float) -> float:
        if self.is_print or not self.stock.variables or self.chance(0.6):
            return self.letter(self.random.choice("xxyanmkddcftrAXRCE"), x, y)
        size, glyph = self.uniform(0.55, 1), self.random.choice(self.stock.variables)
        drawn, width = self._draw(glyph, x, y + self.height * (1 - size) / 2, size)
        self.note(drawn, LETTER)
        return x + width

    def subscript(self, x: float, y: float) -> float:
        """The 2 of d₂ is a part of a name, and no number."""
        size, form = (
            self.uniform(0.4, 0.75),
            self._form_of(self.random.choice([1, 2, self.label()])),
        )
        lower = self.height * (self.uniform(0.5, 0.85) - size / 2)
        drawn, width = self._draw(form, x + self.height * self.uniform(0, 0.2), y + lower, size)
        self.canvas.symbols.append(drawn._replace(label=LETTER))
        return x + width

    def real_word(self, x: float, y: float, end: float) -> float:
        """The start of one. Its letters' places are not known, so all along it any cell may say
        "a letter", and none has to."""
        glyph, down = self.random.choice(self.stock.words), self.height * self.uniform(0.85, 1.35)
        across = down * self.uniform(0.8, 1.25)
        width = min(glyph.width, max(2, min((end - x) / across, self.uniform(2, 12))))
        path = glyph.path[glyph.path[:, 0] < width - glyph.width / 2]
        pen, middle = self.pen._replace(radius=min(self.pen.radius, 0.06 * down)), glyph.width / 2
        self.canvas.glyph(Glyph(path, width), x + across * middle, y, (across, down), pen)
        for at in range(2, round(across * width), 6):
            self.canvas.note(LETTER + cells.OPTIONAL, x + at, y + down / 8, down, down / 2)
        return x + across * width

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

    def note(self, drawn: Symbol, label: int) -> None:
        self.canvas.symbols.append(drawn._replace(label=label, height=self.height))

    def minus(self, x: float, y: float, longest: float = 0.8) -> float:
        length = self.height * self.uniform(0.3, longest)
        y += self.height * self.uniform(-0.12, 0.18)
        rise = length * self.unsteady * self.uniform(-0.15, 0.1)
        drawn = self.canvas.stroke((x, y), (x + length, y + rise), self.pen)
        if length < 1.3 * self.height:
            self.note(drawn, cells.MINUS if length < self.height else IGNORED)
        return x + length + self.height * self.uniform(0.1, 0.45)

    def filler(self, x: float, y: float, length: float) -> float:
        """A long stroke that ends at x, and may lead into what follows. It is no minus."""
        start = x - length, y + length * self.uniform(-0.05, 0.05)
        self.canvas.stroke(start, (x, y), self.pen, self.uniform(-0.02, 0.02))
        return x + self.height * self.uniform(-0.25, 0.5)

    def separator(self, x: float, y: float) -> float:
        height, uniform = self.height, self.uniform
        x, y = x + height * uniform(0.1, 0.25), y + height * uniform(0.28, 0.5)
        if self.chance(0.55):
            self.note(self._dot(x, y), cells.POINT)
        else:
            tail = x - height * uniform(0, 0.18), y + height * uniform(0.2, 0.42)
            self.note(self.canvas.stroke((x, y), tail, self.pen, uniform(0, 0.25)), cells.COMMA)
        return x + height * uniform(0.1, 0.3)

    def _dot(self, x: float, y: float) -> Symbol:
        radius = max(self.pen.radius, self.height * self.uniform(0.035, 0.08))
        dx, dy = (self.height * self.unsteady * self.uniform(-0.45, 0.45) ** 3 for _ in range(2))
        return self.canvas.stroke((x, y), (x + dx, y + dy), self.pen._replace(radius=radius))

    def colon(self, x: float, y: float) -> float:
        height, uniform = self.height, self.uniform
        x, y = x + height * uniform(0.1, 0.35), y + height * uniform(-0.05, 0.2)
        half, lean = height * uniform(0.15, 0.32), self.slant + self.unsteady * uniform(-0.2, 0.2)
        self._dot(x + lean * half, y - half)
        self._dot(x - lean * half, y + half)
        self.canvas.note(cells.COLON, x, y, height, height / 5)
        return x + height * uniform(0.1, 0.35)

    def slash(self, x: float, y: float) -> float:
        """The shorter it is, the more it must lean, or it would be a 1."""
        height, uniform, size = self.height, self.uniform, self.random.triangular(1, 2.1, 1.35)
        lean = max(self.slant, 0) + uniform(0.12 if size > 1.4 else 0.35, 0.7)
        across, down = height * size * lean / 2, height * size / 2
        room = across * uniform(0.45, 1) + height * uniform(0.03, 0.25)  # it may reach over a digit
        x, y = x + room, y + height * (size - 1) * uniform(-0.2, 0.3)
        ends = (x + across, y - down), (x - across, y + down)
        bow = self.unsteady * uniform(-0.05, 0.05)
        self.note(self.canvas.stroke(*ends, self.pen, bow), cells.SLASH)
        return x + room

    def operator(self, x: float, y: float) -> float:
        """Such as +, $ or a bracket."""
        if self.chance(0.12):
            return self.bracket(x, y, self.uniform(1, 1.5), self.random.randrange(glyphs.BARS))
        if self.is_print or self.chance(0.3):
            glyph = self.font[self.random.choice("$$$##%&*=++")]
            size = self.uniform(0.7, 1.15)
        else:
            glyph, size = self.random.choice(self.stock.signs), self.uniform(0.5, 1.1)
        drawn, width = self._draw(glyph, x, y, size / max(1, glyph.width))
        self.note(drawn, OPERATOR)
        return x + width + self.height * self.uniform(0.05, 0.5)

    def bracket(self, x: float, y: float, size: float, kind: int) -> float:
        """`kind` is its place in BRACKETS. A tall one is upright, and not as wide in proportion."""
        glyph, down = self.random.choice(self.stock.brackets[kind]), self.height * size
        across, slant = down * self.uniform(0.25, 1.1), self.slant / size
        width = across * glyph.width + 2 * self.pen.radius
        drawn = self.canvas.glyph(glyph, x + width / 2, y, (across, down), self.pen, slant, 0.04)
        self.canvas.symbols.append(drawn._replace(label=OPERATOR))
        return x + width + self.height * self.uniform(0.05, 0.4)
