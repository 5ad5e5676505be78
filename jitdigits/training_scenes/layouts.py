"""What a page bears: lines of numbers and words, matrices, a table, boxes, and stray marks."""

import math

import numpy as np
from PIL import Image, ImageDraw

from jitdigits.training_scenes import glyphs, phrases
from jitdigits.training_scenes.canvas import HEIGHT, WIDTH, Canvas, Pen
from jitdigits.training_scenes.glyphs import Stock
from jitdigits.training_scenes.writer import Writer

# The heights of the writing in pixels, and each range's share. Only the first is to be found.
HEIGHTS = {(14.5, 24.5): 0.63, (3.5, 8): 0.05, (8, 14.5): 0.1, (24.5, 50): 0.18, (50, 260): 0.04}


def write_page(canvas: Canvas, stock: Stock) -> None:
    random = canvas.random
    low, high = random.choices(list(HEIGHTS), list(HEIGHTS.values()))[0]
    height = low * (high / low) ** random.random()
    darkness = canvas.darkness
    hand = Writer(canvas, stock, height, darkness, is_print=random.random() < 0.04)
    print_darkness = random.uniform(min(darkness, 0.5), 1)
    font = Writer(canvas, stock, height * random.uniform(0.55, 1.25), print_darkness, is_print=True)

    canvas.contrast = darkness * min(1, 0.2 + hand.pen.radius)

    layouts = {lines: 52, table: 17, boxes: 5, scattered: 12, clutter: 4, noise: 1.5}
    layouts[matrices] = 30 if height < 12 else 8  # whose brackets are then as tall as digits
    layout = random.choices(list(layouts), list(layouts.values()))[0]
    layout(canvas, hand, font)
    if layout in (lines, scattered) and random.random() < 0.33:
        ruling(canvas, height)
    stray_marks(canvas, hand)


def lines(canvas: Canvas, hand: Writer, font: Writer) -> None:
    uniform, height = hand.uniform, hand.height
    kinds = {phrases.number: 10, phrases.date: 1.5, phrases.struck: 0.9, phrases.fraction: 0.7}
    kinds[phrases.ringed] = canvas.random.choice([0, 0.3, 20 if height < 15 else 2])  # like a 0
    kinds[phrases.word] = canvas.random.choice([0, 0, 50 if height > 25 else 0, 3, 12, 80])
    kinds[phrases.term] = canvas.random.choice([0, 0, 0, 0, 40])
    y = -canvas.bottom + uniform(0.2, 0.9) * min(height, 2 * canvas.bottom)
    leading = canvas.random.choice([1.55, 1.55, 2.5]) + (kinds[phrases.ringed] > 1)
    while y < canvas.bottom + height / 3:
        x = start = -canvas.right + uniform(-0.6 * height, 90 if hand.chance(0.2) else 15)
        end = canvas.right * (uniform(-0.8, 1) if hand.chance(0.2) else 1)
        while x < end:
            [write] = canvas.random.choices(list(kinds), list(kinds.values()))
            x = write(
                font if write is phrases.word and hand.chance(0.3) else hand, x, y, canvas.right
            )
            if write is not phrases.term:
                x += height * uniform(0.35, 0.8 if write is phrases.word else 1.6)
        if hand.chance(0.22):  # an underline, or a line to write on
            under = y + height * uniform(0.3, 0.75)
            ends = (start, under), (start + uniform(40, 150), under + uniform(-4, 4))
            canvas.stroke(*ends, (hand if hand.chance(0.5) else font).pen, uniform(-0.02, 0.02))
        y += max(height, 9) * (
            leading - uniform(0, 0.45) if hand.chance(0.85) else uniform(1.6, 3.5)
        )


def scattered(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """A few digits with bare paper around them, or none. Tiny ones stand in a block."""
    uniform, spacing = hand.uniform, hand.height * hand.uniform(1.4, 2.4)
    reach, share = (uniform(8, 25), 1) if hand.height < 7 else (canvas.right, uniform(-0.1, 0.8))
    for y in np.arange(-min(reach, canvas.bottom), min(reach, canvas.bottom), spacing).tolist():
        for x in np.arange(-reach, reach, spacing).tolist():
            if hand.chance(share):
                middle = x + spacing * uniform(0.35, 0.65), y + spacing * uniform(0.35, 0.65)
                hand.digit(hand.label(), *middle, centred=True)


def matrices(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """Rows and columns between brackets or bars, side by side."""
    uniform, random, height = hand.uniform, canvas.random, hand.height
    x = -canvas.right + uniform(-1, 1) * height
    while x < canvas.right:
        rows, down, across = random.randint(2, 4), uniform(1.2, 2.2), uniform(1.1, 3)
        y, kind = uniform(-0.7, 0.7) * canvas.bottom, random.randrange(len(glyphs.BRACKETS) // 2)
        size = (rows - 1) * down + uniform(1, 2)
        x = hand.bracket(x, y, size, 2 * kind) + height * uniform(-0.3, 0.8)
        for _ in range(random.randint(1, 4)):
            for row in range(rows):
                level, at = y + height * down * (row - (rows - 1) / 2), x + height * uniform(0, 0.4)
                at = hand.minus(at - height / 2, level) if across > 2 and hand.chance(0.3) else at
                hand.digit(hand.label(), at, level)
            x += height * across
        x = hand.bracket(x + height * (uniform(0.9, 1.8) - across), y, size, 2 * kind + 1)
        x = hand.operator(x + height * uniform(0.2, 1), y) + height * uniform(0, 3)


def noise(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """No writing, but a rough surface such as a carpet, or a broken picture."""
    values = np.random.default_rng(canvas.random.getrandbits(32)).random((HEIGHT, WIDTH), "f")
    zoom = 5 ** hand.uniform(0, 1)
    box = 0, 0, WIDTH / zoom, HEIGHT / zoom
    rough = Image.fromarray(values).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC, box)
    canvas.lines[:] = np.asarray(rough).clip(0, 1) * min(1, hand.uniform(0.2, 1.5))


def clutter(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """No writing, but what lies around a page: things that cover each other, creases and noise."""
    random, uniform = canvas.random, hand.uniform
    things = Image.new("L", (2 * WIDTH, 2 * HEIGHT))
    draw = ImageDraw.Draw(things)
    for _ in range(random.choice([0, 0, 4, 15, 60])):
        size, x, y = 4 * 40 ** uniform(0, 1), uniform(0, 2 * WIDTH), uniform(0, 2 * HEIGHT)
        corners = [(x + size * uniform(-1, 1), y + size * uniform(-1, 1)) for _ in range(4)]
        shade = round(255 * canvas.darkness * uniform(0, 1))
        if hand.chance(0.6):
            draw.polygon(corners[: random.randint(3, 4)], shade)
        else:
            draw.ellipse((x, y, x + size * uniform(0.2, 1), y + size * uniform(0.2, 1)), shade)
    canvas.lines[:] = np.asarray(things.reduce(2)) / 255
    if hand.chance(0.35):  # sheets of paper on a desk
        canvas.lines[:] = canvas.lines.max() - canvas.lines
    canvas.contrast = uniform(0.2, 2.5)


def table(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """Cells of one digit, as in a sudoku, or of a number each."""
    uniform, triangular = hand.uniform, canvas.random.triangular
    tall, is_wide = max(hand.height, 6) * uniform(1.15, 2), hand.chance(0.4)
    wide = tall * (uniform(1.5, 4) if is_wide else uniform(0.8, 1.4))
    xs = np.arange(-canvas.right - uniform(0, wide), canvas.right + wide, wide).tolist()
    ys = np.arange(-canvas.bottom - uniform(0, tall), canvas.bottom + tall, tall).tolist()
    pen = _border_pen(hand, font)
    bold = pen._replace(radius=pen.radius * uniform(1, 3))
    for x in xs:
        canvas.rule((x, -canvas.bottom), (x, canvas.bottom), bold if hand.chance(0.3) else pen)
    for y in ys:
        canvas.rule((-canvas.right, y), (canvas.right, y), bold if hand.chance(0.3) else pen)

    filled_to = uniform(-1, 0.3) * canvas.right if hand.chance(0.2) else -math.inf
    share_of_print, share_empty = canvas.random.choice([0, 0.35]), uniform(0, 0.9) ** 2
    # Beside large letters, subscripts are as tall as digits to be read.
    share_of_headings = 0.6 if hand.height > 23 else canvas.random.choice([0, 0, 0.2, 0.4])
    for y in ys[:-1]:
        is_heading = hand.chance(share_of_headings)
        if (start := min(x for x in xs if x > filled_to)) > xs[0]:  # so that no digit can be added
            hand.filler(start + wide * uniform(-0.2, 0.25), y + tall * uniform(0.35, 0.65), 200)
        for x in xs[xs.index(start) : -1]:
            writer = font if hand.chance(share_of_print) else hand
            if hand.chance(share_empty):
                continue
            at, level = x + hand.height * uniform(0.05, 0.5), y + tall * triangular(0.4, 0.65)
            if is_heading and wide < 3.5 * hand.height:
                writer.subscript(writer.variable(x + hand.height / 8, level), level)
            elif is_heading:
                phrases.word(writer, at, level, x + wide - tall / 2)
            elif is_wide:
                while at < x + wide - 0.8 * hand.height:
                    at += writer.digit(hand.label(), at, level) + hand.height * uniform(0.05, 0.3)
                    at = writer.separator(at, level) if hand.chance(0.08) else at
                    at += wide * hand.chance(0.15)  # the number may end early
            else:
                middle = x + wide * triangular(0.2, 0.8), y + tall * triangular(0.3, 0.7)
                writer.digit(hand.label(), *middle, centred=True)


def boxes(canvas: Canvas, hand: Writer, font: Writer) -> None:
    """Rows of boxes, joined or apart, with a digit in most."""
    uniform, pen = hand.uniform, _border_pen(hand, font)
    tall = max(hand.height, 6) * uniform(1.25, 2)
    wide, gap = tall * uniform(0.7, 1.1), tall * canvas.random.choice([0, uniform(0.1, 0.5)])
    top = -canvas.bottom + uniform(-0.5, 0.5) * tall
    while top < canvas.bottom:
        for x in np.arange(-canvas.right + uniform(-wide, 30), canvas.right, wide + gap).tolist():
            corners = [(x, top), (x + wide, top), (x + wide, top + tall), (x, top + tall)]
            for k in range(4):
                canvas.rule(corners[k - 1], corners[k], pen)
            if hand.chance(0.8):
                middle = x + wide * uniform(0.4, 0.6), top + tall * uniform(0.43, 0.57)
                hand.digit(hand.label(), *middle, centred=True)
        top += tall * uniform(1.15, 2)


def _border_pen(hand: Writer, font: Writer) -> Pen:
    darkness = (font if hand.chance(0.6) else hand).pen.darkness * hand.uniform(0.4, 1)
    return Pen(hand.height * hand.uniform(0.015, 0.06), darkness)


def ruling(canvas: Canvas, height: float) -> None:
    """Ruled or squared paper, whose lines take no notice of the writing."""
    uniform = canvas.random.uniform
    gap = max(5, height * uniform(0.4, 1.7))
    pen = Pen(uniform(0.3, 0.4 + 0.025 * height), min(0.45, canvas.contrast * uniform(0.15, 1.3)))
    for y in np.arange(-canvas.bottom + uniform(0, gap), canvas.bottom, gap).tolist():
        canvas.rule((-canvas.right, y), (canvas.right, y), pen)
    if uniform(0, 1) < 0.65:
        for x in np.arange(-canvas.right + uniform(0, gap), canvas.right, gap).tolist():
            canvas.rule((x, -canvas.bottom), (x, canvas.bottom), pen)


def stray_marks(canvas: Canvas, hand: Writer) -> None:
    """Specks, long strokes, and the frame of a field."""
    uniform = hand.uniform

    def anywhere() -> tuple[float, float]:
        return uniform(-1, 1) * canvas.right, uniform(-1, 1) * canvas.bottom

    def any_pen(widest: float) -> Pen:
        return Pen(uniform(0.3, widest), min(1, hand.pen.darkness * uniform(0.2, 1.5)))

    while hand.chance(0.45):
        x, y = anywhere()
        canvas.stroke((x, y), (x + uniform(-2, 2), y + uniform(-2, 2)), any_pen(1.3))
    while hand.chance(0.22):
        (x, y), angle = anywhere(), canvas.random.choice([0, math.pi / 2, uniform(0, math.pi)])
        angle, half = angle + uniform(-0.1, 0.1), uniform(22, 90)
        dx, dy = half * math.cos(angle), half * math.sin(angle)
        pen, bow = any_pen(canvas.random.choice([1, 1, 3])), uniform(-0.6, 0.6) ** 3
        canvas.stroke((x - dx, y - dy), (x + dx, y + dy), pen, bow, canvas.lines)
    if hand.chance(0.08):
        (x, y), pen = anywhere(), any_pen(1.2)
        far = x + canvas.random.choice([-150, 150]), y + uniform(20, 50)
        canvas.rule((x, y), (far[0], y), pen)
        canvas.rule((x, y), (x, far[1]), pen)
        canvas.rule((x, far[1]), far, pen)
