"""The reader in hands that it has not learnt from: its mistakes, and what teaching does.

python -m benchmarks.reader FOLDER   # the handwriting that `make models` was given
"""

import contextlib
import io
import re
import tempfile
from difflib import SequenceMatcher
from pathlib import Path

from PIL import Image
from tabulate import tabulate

import predict_digits
from benchmarks import left_out_writers
from benchmarks.left_out_writers import KINDS, Hand, picture
from jitdigits.photo.reading import SURE
from jitdigits.prediction.answers import Model
from jitdigits.support.flags import Parser
from jitdigits.training_scenes.hands import LEFT_OUT

PICTURES = 40  # of each kind
DIGITS_IN_LINE = 6

Written = tuple[Image.Image, str]


def digits_read(image: Image.Image, model: Model | None) -> tuple[str, bool]:
    reading = predict_digits.read(image, model)
    return re.sub(r"\D", "", reading.text), reading.confidence >= SURE


def mistakes(written: str, read: str) -> int:
    """Digits that are changed, missing or added."""
    edits = SequenceMatcher(None, written, read, autojunk=False).get_opcodes()
    return sum(max(j - i, m - k) for kind, i, j, k, m in edits if kind != "equal")


def by_kind(hands: list[Hand], model: Model | None) -> str:
    rows = []
    for kind in KINDS:
        pictures = [picture(kind, hands[n % len(hands)], n) for n in range(PICTURES)]
        read = [(text, *digits_read(image, model)) for image, text in pictures]
        wrong = sum(mistakes(text, answer) for text, answer, _ in read)
        sure = [text == answer for text, answer, is_sure in read if is_sure]
        digits = sum(len(text) for _, text in pictures)
        rows.append([kind.__name__.replace("_", " "), digits, wrong, len(sure), sure.count(False)])
    return tabulate(rows, ["kind", "digits", "mistakes", "sure pictures", "sure and wrong"], "pipe")


def taught(lessons: list[Written], start: str | None) -> Model:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        rows, saved = ["ImageId,Label"], f"{folder}/mine.npz"
        for n, (image, text) in enumerate(lessons):
            image.save(f"{folder}/{n}.png")
            rows.append(f"{n}.png,{text}")
        Path(folder, "fixed.csv").write_text("\n".join(rows))
        flags = ["--teach", f"{folder}/fixed.csv", "--save", saved]
        predict_digits.main(flags + (["--model", start] if start else []))
        return predict_digits.load_model(saved)


def teaching(hands: list[Hand], start: str | None) -> str:
    """Each hand in turn teaches half of its digits."""
    model = predict_digits.load_model(start) if start else None
    lines = [left_out_writers.lines(hand, DIGITS_IN_LINE) for hand in hands]
    before = {id(image): digits_read(image, model)[0] for own in lines for image, _ in own}
    totals = {name: [0, 0, 0, 0] for name in ("taught", "the same hand", "other hands")}
    for own in lines:
        lessons, rest = own[: len(own) // 2], own[len(own) // 2 :]
        others = [line for other in lines if other is not own for line in other]
        mine = taught(lessons, start)
        for total, pictures in zip(totals.values(), (lessons, rest, others), strict=True):
            for image, text in pictures:
                old, new = before[id(image)], digits_read(image, mine)[0]
                counts = 1, mistakes(text, old), mistakes(text, new), old != new
                total[:] = [a + b for a, b in zip(total, counts, strict=True)]
    heads = ["lines", "pictures", "mistakes before", "after", "pictures that changed"]
    return tabulate([[name, *total] for name, total in totals.items()], heads, "pipe")


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="another finder than the shipped one")
    args = parser.parse_args()
    hands = left_out_writers.hands(args.folder, LEFT_OUT)
    print(by_kind(hands, predict_digits.load_model(args.model) if args.model else None), end="\n\n")
    print(teaching(hands, args.model))


if __name__ == "__main__":
    main()
