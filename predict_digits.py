"""Read handwritten digits in photos, scans and drawings.

    python predict_digits.py docs/sample.jpg                # path, text and confidence
    python predict_digits.py scans/ --plot seen.png         # show what was found where
    python predict_digits.py sheet.pdf --table numbers.csv  # the numbers in rows and columns
    python predict_digits.py --teach fixed.csv --save mine.npz   # learn from a corrected --out file
    python predict_digits.py photo.jpg --model mine.npz     # that, or any model written by --save
    python predict_digits.py test.csv --out submission.csv  # Kaggle's table, or any other data set

The confidence is that of the least certain digit. It also falls when something that looks like a
digit was left out.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
import argparse
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ann_mnist import ANN
from cnn_mnist import CNN
from jitdigits import data_flags, datasets
from jitdigits.classifier import Classifier
from jitdigits.errors import USER_ERRORS, InputError, blaming, describe, notify, one_line_errors
from jitdigits.inputs import containers, pictures
from jitdigits.inputs.sources import Source
from jitdigits.photo import corrections, lines, reader, shades
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import UNSURE, Reading
from jitdigits.storage import modelfile
from jitdigits.storage.modelfile import damaged
from jitdigits.support import text
from jitdigits.support.files import (
    Outputs,
    Overwrite,
    PathLike,
    check_outputs,
    check_png,
    protect,
    replacing,
    write_json,
)
from jitdigits.support.flags import Parser, number, typed
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.support.threads import progress
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

JSON_FORMAT = 1
MOST_PLOTTED = 24
MNIST_SIZE = 28, 28

Model = Classifier | Finder


def load_model(path: PathLike | None = None) -> Any:
    """The model in a file, whatever its method. With no path, the default classifier."""
    with blaming(path):
        stored = modelfile.read(reader.CLASSIFIER_FILE if path is None else path)
        for cls in (MLP, ANN, CNN, KNN, SVM, Finder):
            if cls.method == str(stored.entry("method")):
                return cls.from_file(stored)
        raise damaged("its method is unknown")


_default_classifier = functools.cache(load_model)


def read(picture: Any, model: Model | PathLike | None = None) -> Reading:
    """The digits in a picture: a path, a PIL image or an array.

    The result has `.text`, `.confidence`, `.numbers` and `.digits`.
    """
    if isinstance(model, str | os.PathLike):
        return read(picture, load_model(model))
    if not isinstance(picture, str | os.PathLike):
        return _read_page(pictures.given(picture, _longest(model)), model)
    page = pictures.page(Path(picture), 1, _longest(model))
    if page.of > 1:
        notify(f"{picture} has {page.of} pages, and read() takes the first; the script reads all")
    return _read_page(page, model)


def _longest(model: Model | None) -> int:
    return max((reader.LONGEST, *getattr(model, "image_shape_", ())))


def _read_page(page: pictures.Page, model: Model | None) -> Reading:
    if model is None and page.size == MNIST_SIZE and _is_like_mnist(page.picture):
        model = _default_classifier()  # which does better than the finder on its own kind of image
    return reader.read(page.picture, model, page.size)


def _is_like_mnist(picture: Image.Image) -> bool:
    return _default_classifier().style_.describes(np.asarray(picture.convert("L")))


class Result(NamedTuple):
    """Of a picture, a page, or a whole set of images."""

    name: str
    entry: dict[str, Any]  # for --json
    reading: Reading | None = None
    ids: list[str] | None = None  # a table's own name for each image
    id_name: str = ""


def _picture_results(path: Path, file: str, model: Model | None, least: float) -> Iterator[Result]:
    for page in pictures.pages(path, _longest(model)):
        name = corrections.page_name(file, page.number, page.of)
        with blaming(name):
            reading = _read_page(page, model)
        reading.min_confidence = least
        entry = {"file": file, "page": page.number, "text": reading.text}
        entry |= {key: getattr(reading, key) for key in ("confidence", "numbers", "digits")}
        yield Result(name, entry, reading)


def _set_result(source: Source, file: str, model: Model | None, args: argparse.Namespace) -> Result:
    """The images of a data set go to a classifier as they are. Its test images, if it has any."""
    classifier = model if isinstance(model, Classifier) else _default_classifier()
    source.options.follow(classifier)
    images, _, ids, id_name = source.unlabelled(source.first_images("FILE", prefer_test=True))
    with blaming(file):
        scores = classifier.confidences(images)
    labels, sureness = classifier.classes_[scores.argmax(axis=1)], scores.max(axis=1)
    pairs = list(zip(labels.tolist(), sureness.tolist(), strict=True))
    words = [str(label) if sure >= args.min_confidence else UNSURE for label, sure in pairs]
    entry = {
        "file": file,
        "text": " ".join(words),
        "confidence": float(sureness.min()),
        "numbers": [[word] for word in words],
        "digits": [{"label": label, "confidence": sure, "box": None} for label, sure in pairs],
    }
    return Result(file, entry, None, ids, id_name)


def _results(names: list[str], model: Model | None, args: argparse.Namespace) -> Iterator[Result]:
    """A file that cannot be read is reported, and the rest go on."""
    for name in names:
        try:
            with contextlib.ExitStack() as scratch:
                yield from _path_results(name, scratch, model, args)
        except Overwrite:
            raise
        except USER_ERRORS as error:
            yield _failure(name, error)


def _path_results(
    name: str, scratch: contextlib.ExitStack, model: Model | None, args: argparse.Namespace
) -> Iterator[Result]:
    path = Path(name)
    if not containers.is_picture(path):
        options = datasets.checked_options(**data_flags.reading(args))
        source = Source(path, options, scratch, functools.partial(protect, _outputs(args)))
        if not source.holds_pictures() or options.converts:
            yield _set_result(source, name, model, args)
            return
        path = source.holdings.place
    files = pictures.find(path) if path.is_dir() else [path]
    protect(_outputs(args), files)
    for file in files:
        shown = name if file == path else str(name / file.relative_to(path))
        try:
            yield from _picture_results(file, shown, model, args.min_confidence)
        except USER_ERRORS as error:
            yield _failure(shown, InputError(describe(error).replace(str(file), shown)))


def _failure(file: str, error: BaseException) -> Result:
    print(f"error: {describe(error)}", file=sys.stderr)
    nothing = {"text": "", "confidence": 0.0, "numbers": [], "digits": []}
    return Result(file, {"file": file, **nothing, "error": describe(error)})


def _outputs(args: argparse.Namespace) -> Outputs:
    return {"--plot": args.plot, "--json": args.json, "--out": args.out, "--table": args.table}


def _predict(args: argparse.Namespace) -> bool:
    """Returns whether every file could be read."""
    check_outputs(_outputs(args), [*args.files, args.model])
    check_png("--plot", args.plot)
    model = None if args.model is None else load_model(args.model)

    count = 0  # of images in tables
    entries: list[dict[str, Any]] = []
    plotted: list[tuple[str, Reading]] = []
    labels: list[tuple[object, str]] = []  # for --out
    cells: list[list[str]] = []  # for --table
    heading = "ImageId"
    for name, entry, reading, ids, id_name in _results(args.files, model, args):
        entries.append(entry)
        if "error" in entry:
            continue
        shown = entry["text"] or "no digit found"
        if reading:
            labels.append((name, reading.text))
            if len(plotted) < MOST_PLOTTED:
                plotted.append((name, reading))
        else:
            words = [word for [word] in entry["numbers"]]
            labels += zip(ids or range(count + 1, count + 1 + len(words)), words, strict=True)
            heading = id_name or heading
            count += len(entry["digits"])
            shown = f"{len(entry['digits'])} images" if args.out else shown
        cells += [*(lines.table(reading) if reading else entry["numbers"]), []]
        confidence = f"{entry['confidence']:.3f}"
        print(text.one_line(name), text.one_line(shown), confidence, sep="\t", flush=True)

    if args.json:
        write_json(args.json, {"format": JSON_FORMAT, "files": entries})
    if args.out and labels:
        text.write_csv(args.out, [(heading, "Label"), *labels])
    if args.table and cells:
        text.write_csv(args.table, cells[:-1])  # an empty row parts the pictures
    if args.plot:
        _plot(args.plot, plotted, len(entries))
    return not any("error" in entry for entry in entries)


def _plot(path: str, plotted: list[tuple[str, Reading]], files: int) -> None:
    from jitdigits import plots  # Matplotlib is slow to import

    if len(plotted) < files:
        notify(
            f"--plot shows {len(plotted)} of {files} files: pictures only, {MOST_PLOTTED} at most"
        )
    if plotted:
        with replacing(path) as file:
            plots.readings(plotted).savefig(file, format="png")


def _teach(args: argparse.Namespace) -> None:
    from jitdigits.photo.finder import teaching  # and so Matplotlib, for its fonts

    with blaming(args.teach):
        rows = corrections.read(Path(args.teach))
    check_outputs({"--save": args.save}, [args.teach, *(row.path for row in rows)])
    finder = reader.default_finder() if args.model is None else load_model(args.model)
    if not isinstance(finder, Finder):
        raise InputError(f"--model {args.model}: --teach goes on only from a file that it wrote")

    lessons = []
    for path, number_of_page, label in progress(rows, "Reading"):
        try:
            grey = shades.dark_on_light(pictures.page(path, number_of_page, reader.LONGEST).picture)
            with blaming(path):
                lessons.append(teaching.lesson(grey, label, finder))
        except InputError as error:
            notify(f"passed over {error}")
    if not lessons:
        raise InputError(f"{args.teach}: none of its pictures can be taught")
    teaching.teach(finder, lessons, *datasets.load().train).save(args.save)
    print(f"Learnt from {len(lessons)} of {len(rows)} pictures. Use --model {args.save}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__, ("files", "--model", "--plot", "--out"), "FILE ... [flags]")
    add = parser.section("more results")
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="pictures, PDFs, folders, or data sets as for --data",
    )
    add("--plot", metavar="FILE.png", help="draw each picture with what was read in it")
    add("--table", metavar="FILE.csv", help="write the numbers as rows and columns")
    add("--out", metavar="FILE.csv", help="write each image's name and what was read in it")
    add("--json", metavar="FILE", help="write the numbers, and every digit's confidence and box")
    add(
        "--min-confidence",
        type=typed(number(least=0, most=1)),
        default=0,
        metavar="X",
        help="print ? for a digit whose confidence is below X",
    )
    add("--model", metavar="FILE", help="a file from --teach, or a classifier from --save")
    data_flags.add_reading(parser.section("reading a data set (its labels are ignored)"))
    add = parser.section("teaching it your handwriting")
    add("--teach", metavar="FILE.csv", help="an --out file with its labels corrected")
    add("--save", metavar="FILE.npz", help="where to write the tuned reader")
    args = parser.parse_intermixed_args(argv)

    reads = args.files or args.plot or args.table or args.out or args.json
    if (args.teach or args.save) and (reads or not args.teach or not args.save):
        parser.error("--teach and --save go together, with no files to read")
    if not args.teach and not args.files:
        parser.error("the following arguments are required: FILE")
    with one_line_errors(), Stopwatch(announce=True):
        if args.teach:
            _teach(args)
        elif not _predict(args):
            sys.exit(1)


if __name__ == "__main__":
    main()
