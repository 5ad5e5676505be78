"""Pictures in the hands that the finder has not learnt from, with the digits that they hold.

They are pasted together from the images themselves, and share no code with the finder's scenes.
"""

import io
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

HEIGHT = 44  # pixels of a digit, before the picture is scaled
PRINTED = ["Total", "Name", "Date", "No.", "Marks", "Sign", "Roll", "Bill", "Is", "of", "to"]
PRINTED += ["Sales", "Oil", "Loss", "Size", "BOX", "ID", "Qty"]


class Hand(NamedTuple):
    digits: list[tuple[Image.Image, int]]  # of one writer
    words: list[Image.Image]  # of others


def hands(folder: Path, every: int) -> list[Hand]:
    """The writers whose number is a multiple of `every`."""

    def cropped(image: np.ndarray) -> Image.Image:
        ink = ImageOps.autocontrast(Image.fromarray(image))
        return ink.crop(ink.point(lambda grey: grey > 90).getbbox())

    numbers, words = (dict(np.load(folder / name)) for name in ("numbers.npz", "words.npz"))
    written = list(map(cropped, words["images"][words["writers"] % every == 0]))
    found = []
    for writer in sorted(set(numbers["writers"][numbers["writers"] % every == 0])):
        own = numbers["writers"] == writer
        pairs = zip(map(cropped, numbers["images"][own]), numbers["labels"][own], strict=True)
        found.append(Hand([(ink, int(n)) for ink, n in pairs if ink.height > 16], written))
    return found


class Sheet:
    """Light ink on black, and the digits that have been written on it."""

    def __init__(self, hand: Hand, random: Random) -> None:
        self.hand, self.random, self.text = hand, random, ""
        self.ink = Image.new("L", (1200, 900))
        self.pen, self.shade = ImageDraw.Draw(self.ink), 255  # of the handwriting

    def paste(self, ink: Image.Image, x: float, y: float, size: float) -> float:
        """From x onwards, centred on y. Like the methods below, it returns where it ends."""
        height = round(HEIGHT * size * self.random.uniform(0.9, 1.1))
        ink = ink.resize((max(3, ink.width * height // ink.height), height))
        self.ink.paste(
            self.shade, (round(x), round(y - height / 2 + self.random.uniform(-3, 3))), ink
        )
        return x + ink.width + HEIGHT * self.random.uniform(0.03, 0.3)

    def number(self, x: float, y: float, most: int) -> float:
        for ink, label in self.random.choices(self.hand.digits, k=self.random.randint(1, most)):
            x, self.text = self.paste(ink, x, y, 1), self.text + str(label)
        return x

    def word(self, x: float, y: float) -> float:
        return self.paste(self.random.choice(self.hand.words), x, y, self.random.uniform(1, 1.6))

    def printed(self, words: str, x: float, y: float, size: float = 1) -> float:
        name = self.random.choice(["DejaVu Sans", "STIXGeneral"])
        font = ImageFont.truetype(font_manager.findfont(name), HEIGHT * size)
        self.pen.text((x, y), words, 255, font, anchor="lm")
        return x + font.getlength(words) + HEIGHT / 5

    def photo(self) -> Image.Image:
        random, border = self.random, round(HEIGHT * self.random.uniform(0.1, 1.5))
        ink = ImageOps.expand(self.ink.crop(self.ink.getbbox()), border)
        ink = ink.rotate(random.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
        ink = ink.filter(ImageFilter.MaxFilter(3)) if random.random() < 0.3 else ink
        y, x = np.indices(ink.size[::-1])
        pitch = round(HEIGHT * random.uniform(0.6, 1.5))
        ruling = random.choice([0, 0, y % pitch < 2, (y % pitch < 2) | (x % pitch < 2)])
        light = (1 - random.uniform(0.45, 0.95) * np.asarray(ink) / 255) * (1 - 0.18 * ruling)
        light *= random.uniform(170, 245) - 50 * random.random() * x / ink.width
        light += np.random.default_rng(border).normal(0, random.uniform(0, 6), light.shape)
        picture = ImageOps.scale(Image.fromarray(light).convert("L"), random.uniform(0.4, 1.3))
        picture.save(file := io.BytesIO(), "JPEG", quality=random.randint(50, 90))
        return Image.open(file)


def one_digit(sheet: Sheet) -> None:
    end = sheet.number(100, 100, 1)
    if sheet.random.random() < 0.4:
        sheet.pen.rectangle([88, 68, end + 8, 132], outline=200, width=2)


def numbers(sheet: Sheet) -> None:
    for y in range(80, sheet.random.randint(100, 450), 75):
        x = 60.0
        for _ in range(sheet.random.randint(1, 3)):
            x = sheet.number(x, y, 6) + HEIGHT * sheet.random.uniform(0.8, 2)


def words_and_numbers(sheet: Sheet) -> None:
    random = sheet.random
    for y in range(80, random.randint(250, 700), 85):
        x = (
            sheet.word(40, y)
            if random.random() < 0.7
            else sheet.printed(random.choice(PRINTED), 40, y)
        )
        if x < 850 and random.random() < 0.6:
            x = sheet.number(x + HEIGHT * random.uniform(0.3, 1.5), y, 4)
        sheet.printed(" ".join(random.sample(PRINTED, random.randint(0, 2))), x + 30, y)


def sums(sheet: Sheet) -> None:
    for y in range(80, sheet.random.randint(100, 400), 90):
        x = sheet.number(sheet.printed("(", 40, y, 1.4) - 6, y, 2)
        x = sheet.number(sheet.printed(sheet.random.choice("+×÷x"), x, y), y, 2)
        sheet.number(sheet.printed("=", sheet.printed(")", x, y, 1.4), y), y, 3)


def mark_sheet(sheet: Sheet) -> None:
    """A table of single digits, under headings such as d₂."""
    random = sheet.random
    rows, columns, side = random.randint(3, 6), random.randint(3, 6), random.randint(70, 100)
    for row, column in np.ndindex(rows, columns):
        x, y = 40 + side * column, 40 + side * row
        sheet.pen.rectangle([x, y, x + side + 1, y + side + 1], outline=230, width=2)
        if row:
            sheet.number(x + side * random.uniform(0.15, 0.35), y + side / 2, 1)
        else:
            end = sheet.printed("d", x + 8, y + side / 2 - 6, 1.1)
            sheet.paste(random.choice(sheet.hand.digits)[0], end - 8, y + side / 2 + 14, 0.55)


def sudoku(sheet: Sheet) -> None:
    """Printed digits among handwritten ones, which may be in pencil."""
    random, side = sheet.random, sheet.random.randint(58, 80)
    size, shade = random.uniform(0.7, 1.4), random.choice([255, random.randint(110, 220)])
    for row, column in np.ndindex(6, 6):
        x, y = 40 + side * column, 40 + side * row
        if random.random() < 0.4:
            sheet.text += str(random.randint(1, 9))
            sheet.printed(sheet.text[-1], x + side / 2 - 13 * size, y + side / 2 + 2, size)
        else:
            sheet.shade = shade
            sheet.number(x + side * random.uniform(0.1, 0.3), y + side / 2, 1)
    for k in range(7):
        at, end, width = 40 + side * k, 40 + side * 6, 2 if k % 3 else 5
        sheet.pen.line([40, at, end, at], 255, width)
        sheet.pen.line([at, 40, at, end], 255, width)


def turned(sheet: Sheet) -> None:
    sheet.random.choice([mark_sheet, mark_sheet, words_and_numbers, numbers])(sheet)
    sheet.ink = sheet.ink.rotate(sheet.random.choice([90, 180, 270]), expand=True)


KINDS = one_digit, numbers, words_and_numbers, sums, mark_sheet, sudoku, turned


def picture(kind: Callable[[Sheet], None], hand: Hand, seed: int) -> tuple[Image.Image, str]:
    kind(sheet := Sheet(hand, Random(seed)))
    return sheet.photo(), sheet.text


def lines(hand: Hand, length: int) -> list[tuple[Image.Image, str]]:
    """Pictures of one line each, in which each of the hand's digits occurs once."""
    digits, pictures = Random(0).sample(hand.digits, len(hand.digits)), []
    for first in range(0, len(digits) - length + 1, length):
        sheet, x = Sheet(hand, Random(first + len(digits))), 60.0
        for ink, label in digits[first : first + length]:
            x, sheet.text = sheet.paste(ink, x, 80, 1), sheet.text + str(label)
        pictures.append((sheet.photo(), sheet.text))
    return pictures
