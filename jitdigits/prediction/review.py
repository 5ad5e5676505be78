"""--review: one HTML file, for checking and correcting a reading. review.html is its frame."""

import base64
import io
import json
import sys
from pathlib import Path

import numpy as np

from jitdigits.inputs import pictures
from jitdigits.photo import lines
from jitdigits.photo.reading import Number
from jitdigits.prediction.answers import Answer
from jitdigits.prediction.sheets import is_doubtful
from jitdigits.support.files import Json, replacing

LONGEST, QUALITY = 1400, 65  # of each picture's JPEG
PARTS = "review.html", "review_edits.js", "review.js"
NO_PICTURE = "This is a set of images, which only --out and --table list."


def scan_of(answer: Answer) -> Json:
    """Boxes are left, top, right and bottom, as shares of the picture."""
    entry, reading = answer.entry, answer.reading
    scan = {"name": _spelt(answer.name), "file": _spelt(entry["file"]), "page": entry.get("page")}
    if reading is None:
        return scan | {"error": _spelt(entry.get("error", NO_PICTURE)), "rows": []}

    def cell(number: Number, is_stray: bool = False) -> Json:
        if not number:
            return {"text": ""}
        boxes = np.array([symbol.box for symbol in number]) / (reading.picture.size * 2)
        box = np.round([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)], 4).tolist()
        text = "" if is_stray else reading.spelt(number)
        return {"text": text, "doubtful": is_doubtful(number, reading), "box": box}

    # A line of nothing but marks that were left out keeps its place, with empty cells.
    table = iter(lines.table(reading))
    rows = [
        list(map(cell, next(table))) if lines.has_digits(line) else [cell(n, True) for n in line]
        for line in reading.with_doubts
    ]
    picture = pictures.shrunk(reading.picture, LONGEST)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY)
    scan["jpeg"] = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    return scan | {"key": answer.checksum, "turn": reading.turn, "size": picture.size, "rows": rows}


def _spelt(name: str) -> str:
    """As in --out, where a file's name is no valid Unicode."""
    return name.encode(errors="backslashreplace").decode()


def write(path: str, scans: list[Json]) -> None:
    data = json.dumps(scans).replace("<", "\\u003c")  # so that no name can end the script
    frame, *scripts = (Path(__file__).with_name(name).read_text("utf-8") for name in PARTS)
    is_installed = Path(sys.argv[0]).stem == "predict-digits"
    frame = frame.replace(
        "$command", "predict-digits" if is_installed else "python predict_digits.py"
    )
    with replacing(path) as file:
        file.write(frame.replace("$script", "".join(scripts)).replace("$scans", data).encode())
