"""A seeded generator of photographs: MNIST digits under the conditions that real pictures have."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def enlarged(digit, size, pen=None):
    """The digit's ink, 0 to 1, `size` pixels tall. `pen` sets its stroke, as a share of that."""
    side = round(size * 1.4)
    ink = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255
    if pen is None:
        return np.clip(2.5 * ink - 0.6, 0, 1)
    distance = ndimage.distance_transform_edt(~skeleton(ink > 0.35))
    return np.clip(pen * size / 2 + 0.5 - distance, 0, 1)


def skeleton(solid):
    """Zhang and Suen's thinning."""
    image = np.pad(solid, 1).astype(np.int8)
    ring = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
    while True:
        before = image.sum()
        for a, b in (((0, 2, 4), (2, 4, 6)), ((0, 2, 6), (0, 4, 6))):
            y, x = np.nonzero(image)
            near = np.array([image[y + dy, x + dx] for dy, dx in ring])
            rises = (np.roll(near, -1, axis=0) > near).sum(axis=0)
            spare = (near.sum(axis=0) >= 3) & (near.sum(axis=0) <= 6) & (rises == 1)
            spare &= ~near[list(a)].all(axis=0) & ~near[list(b)].all(axis=0)
            image[y[spare], x[spare]] = 0
        if image.sum() == before:
            return image[1:-1, 1:-1] > 0


def on_page(ink, rng, shape=(170, 220), where=None):
    rows, columns = ndimage.find_objects((ink > 0.05).astype(int))[0]
    ink = ink[rows, columns]
    room = np.subtract(shape, ink.shape)
    top, left = (room * (rng.uniform(0.35, 0.65, 2) if where is None else where)).astype(int)
    page = np.zeros(shape)
    page[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    return page


def photo(page, rng, paper=(235, 232, 225), pen=(30, 30, 40), light=1.0, noise=3):
    colours = np.asarray(paper) + page[..., None] * np.subtract(pen, paper)
    colours = colours * np.asarray(light)[..., None] + rng.normal(0, noise, (*page.shape, 1))
    return Image.fromarray(colours.clip(0, 255).astype(np.uint8))


def uneven(shape, rng):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return 0.75 + rng.uniform(-0.15, 0.15) * x + rng.uniform(-0.1, 0.1) * y - 0.1 * (x * x + y * y)


def shadow(shape, rng):
    y, x = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")
    edge = [x, y, 1 - x, 1 - y][rng.integers(4)] + rng.uniform(-0.08, 0.08) * (x + y - 1)
    softness = rng.uniform(0.002, 0.03)
    return 0.73 + 0.27 * np.tanh((edge - rng.uniform(0.03, 0.25)) / softness)


def specks(shape, rng):
    image = Image.new("L", shape[::-1])
    for _ in range(14):
        centre = rng.uniform(0, 1, 2) * image.size
        ImageDraw.Draw(image).circle(
            tuple(centre), rng.uniform(0.5, 2), int(rng.integers(120, 256))
        )
    return np.asarray(image) / 255


def ruled(shape, rng, squared=False, spacing=(22, 50), width=1.0):
    y, x = np.indices(shape)
    angle, gap = rng.uniform(-0.08, 0.08), rng.uniform(*spacing)
    across = [y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)]
    offsets = [np.abs((v + rng.uniform(0, gap)) % gap - gap / 2) for v in across[: 1 + squared]]
    return 1 - rng.uniform(0.12, 0.28) * np.clip(width + 0.3 - np.min(offsets, axis=0), 0, 1)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def scene(condition, digit, rng):
    """The bytes of an image file."""
    pen = {"ballpoint": 0.02, "marker": 0.19}.get(condition)
    where = {
        "off-centre": rng.choice([0.04, 0.96], 2),
        "touching": rng.permutation([rng.integers(2), rng.random()]),
    }
    ink = enlarged(digit, 90, pen)
    if condition == "separate strokes":
        cut = round(len(ink) * rng.uniform(0.3, 0.6))
        ink[cut : cut + 3] = 0
    page = on_page(ink, rng, where=where.get(condition))
    grey = (255 - 230 * page).astype(np.uint8)

    if condition == "transparent":
        colour = np.full((*page.shape, 3), rng.choice([0, 255]))
        return saved(Image.fromarray(np.dstack([colour, 255 * page]).astype(np.uint8)))
    if condition == "16-bit":
        return saved(Image.fromarray(grey.astype(np.uint16) * 257))
    if condition == "palette":
        return saved(photo(page, rng).quantize(16), "GIF")
    if condition == "exif":
        exif = Image.Exif()
        exif[0x0112] = 6
        return saved(photo(page, rng).transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    if condition == "tight crop":
        return saved(Image.fromarray(grey[ndimage.find_objects((page > 0.1).astype(int))[0]]))

    if condition == "specks":
        page = np.maximum(page, specks(page.shape, rng))
    inks = [(20, 40, 170), (210, 30, 30), (20, 140, 60), (240, 150, 20)]
    options = {
        "grey paper": lambda: {"paper": (140, 140, 135), "pen": (70, 70, 75)},
        "uneven light": lambda: {"light": uneven(page.shape, rng)},
        "shadow": lambda: {"light": shadow(page.shape, rng)},
        "ruled": lambda: {"light": ruled(page.shape, rng)},
        "squared": lambda: {"light": ruled(page.shape, rng, squared=True)},
        "coloured": lambda: {"pen": inks[rng.integers(len(inks))]},
        "light on dark": lambda: {"paper": (35, 55, 45), "pen": (225, 230, 220)},
    }
    return saved(photo(page, rng, **options.get(condition, dict)()), "JPEG", quality=85)


CONDITIONS = [
    *("grey paper", "uneven light", "shadow", "specks", "ruled", "squared", "ballpoint", "marker"),
    *("coloured", "light on dark", "transparent", "exif", "16-bit", "palette", "off-centre"),
    *("touching", "tight crop", "separate strokes"),
]


def sheet(digits, columns, rng, shape=(900, 1200), size=90, pen=0.05):
    """Several digits in lines, on squared paper in uneven light."""
    page = np.zeros(shape)
    for i, digit in enumerate(digits):
        ink = enlarged(digit, size * rng.uniform(0.85, 1.1), pen)
        top = round(
            size * (0.6 + 1.7 * (i // columns) + 0.04 * (i % columns) + rng.uniform(-0.1, 0.1))
        )
        left = round(size * (0.5 + 1.35 * (i % columns)))
        part = page[top : top + len(ink), left : left + len(ink)]
        np.maximum(part, ink, out=part)
    lines = ruled(shape, rng, True, (0.4 * size, 0.7 * size), size / 90)
    return photo(
        page, rng, pen=(30, 45, 130), light=uneven(shape, rng) * shadow(shape, rng) * lines
    )


def written(rows, digits, size=40, pitch=0.8, pen=0.07, boxes=False, leading=1.8):
    """Ink, 0 to 1, with a character of `rows` at every `pitch` heights. `digits[d]` is an image."""
    step, margin = pitch * size, 1.5 * size
    shape = 2 * margin + leading * size * (len(rows) - 1), 2 * margin + step * max(map(len, rows))
    page = Image.new("F", (round(shape[1]), round(shape[0])))
    draw, width = ImageDraw.Draw(page), max(1, round((pen or 0.1) * size))
    for r, row in enumerate(rows):
        for c, character in enumerate(row):
            x, y = margin + step * (c + 0.5), margin + leading * size * r
            if character.isdigit():
                ink = Image.fromarray(np.float32(enlarged(digits[int(character)], size, pen)))
                corner = round(x - ink.width / 2), round(y - ink.height / 2)
                below = np.asarray(page.crop((*corner, *np.add(corner, ink.size))))
                page.paste(Image.fromarray(np.maximum(below, ink)), corner)
            elif character == "-":
                draw.line([x - size / 4, y, x + size / 4, y], 1, width)
            elif character == ".":
                draw.circle((x, y + 0.42 * size), width, 1)
            elif character == ",":
                draw.line([x, y + 0.38 * size, x - size / 9, y + 0.72 * size], 1, width)
            elif character == ":":
                draw.circle((x, y - 0.2 * size), width, 1)
                draw.circle((x, y + 0.28 * size), width, 1)
            elif character == "/":
                draw.line([x + size / 3, y - 0.72 * size, x - size / 3, y + 0.72 * size], 1, width)
            if boxes:
                half = leading * size / 2
                draw.rectangle([x - step / 2, y - half, x + step / 2 + 1, y + half + 1], None, 1, 2)
    return np.asarray(page)
