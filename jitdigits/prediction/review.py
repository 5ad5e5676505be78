"""--review: one HTML file, for checking and correcting a reading. review.html is its frame."""

import base64
import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from jitdigits.inputs import pictures
from jitdigits.photo import lines
from jitdigits.photo.reading import Number, Reading
from jitdigits.prediction.sheets import is_doubtful
from jitdigits.support.files import replacing

LONGEST, QUALITY = 1400, 65  # of each picture's JPEG


def page_of(name: str, reading: Reading) -> dict[str, Any]:
    """Boxes are left, top, right and bottom, as shares of the picture."""

    def cell(number: Number) -> dict[str, Any] | None:
        if not number:
            return None
        boxes = np.array([symbol.box for symbol in number]) / (reading.picture.size * 2)
        box = np.round([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)], 4).tolist()
        return {"text": reading.spelt(number), "doubtful": is_doubtful(number, reading), "box": box}

    picture = pictures.shrunk(reading.picture, LONGEST)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY)
    strays = [line for line in reading.with_doubts if not lines.has_digits(line)]
    return {
        "name": name,
        "size": picture.size,
        "picture": "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode(),
        "rows": [list(map(cell, row)) for row in lines.table(reading)],
        "strays": [cell(number) for line in strays for number in line],
    }


def write(path: str, pages: list[dict[str, Any]]) -> None:
    data = json.dumps(pages).replace("<", "\\u003c")  # so that no name can end the script
    key = hashlib.sha256(data.encode()).hexdigest()[:16]  # under which the browser keeps the edits
    frame, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".html", ".js"))
    page = frame.replace("$script", script).replace("$key", key).replace("$pages", data)
    with replacing(path) as file:
        file.write(page.encode())
