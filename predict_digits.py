"""Read handwritten digits in photos, scans and drawings.

    python predict_digits.py docs/sample.jpg                # path, text and confidence
    python predict_digits.py scans/ --plot seen.png         # show what was found where
    python predict_digits.py sheet.pdf --table numbers.csv  # the numbers in rows and columns
    python predict_digits.py scans/ --review check.html     # correct the doubtful ones in a browser
    python predict_digits.py --checked table.csv --table t.xlsx  # what that saved, as a workbook
    python predict_digits.py --teach fixed.csv --save mine.npz   # learn from a corrected --out file
    python predict_digits.py photo.jpg --model mine.npz     # that, or any model written by --save
    python predict_digits.py test.csv --model cnn.npz --out submission.csv  # any data set

The confidence is that of the least certain digit. It also falls when something that looks like a
digit was left out.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jitdigits import data_flags, methods
from jitdigits.errors import InputError, notify, one_line_errors
from jitdigits.inputs import pictures
from jitdigits.photo import reader
from jitdigits.photo.reading import Reading
from jitdigits.prediction import reports
from jitdigits.prediction.answers import Model, longest_side, read_page
from jitdigits.prediction.lessons import teach
from jitdigits.settings import THREADS
from jitdigits.support import threads
from jitdigits.support.files import PathLike
from jitdigits.support.flags import Parser, number, typed, whole
from jitdigits.support.stopwatch import Stopwatch


def load_model(path: PathLike | None = None) -> Model:
    """The model in a file, whatever its method. With no path, the default classifier."""
    return methods.load_model(reader.CLASSIFIER_FILE if path is None else path)


def read(picture: PathLike | pictures.Given, model: Model | PathLike | None = None) -> Reading:
    """The digits in a picture: a path, a PIL image or an array.

    The result has `.text`, `.confidence`, `.numbers` and `.digits`.
    """
    if isinstance(model, str | os.PathLike):
        return read(picture, load_model(model))
    if not isinstance(picture, str | os.PathLike):
        return read_page(pictures.given(picture, longest_side(model)), model)
    page = pictures.page(Path(picture), 1, longest_side(model))
    if page.of > 1:
        notify(f"{picture} has {page.of} pages, and read() takes the first; the script reads all")
    return read_page(page, model)


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__, ("files", "--model", "--plot", "--out"), "FILE ... [flags]")
    add = parser.section("more results")
    add("files", nargs="*", metavar="FILE", help="pictures, PDFs, folders, or data as for --data")
    add("--plot", metavar="FILE.png", help="draw each picture with what was read in it")
    add("--table", metavar="FILE", help="write the numbers as rows and columns (.csv or .xlsx)")
    add("--review", metavar="FILE.html", help="write a page for checking the doubtful digits")
    add("--checked", metavar="FILE.csv", help="the table saved from that page, for --table")
    add("--out", metavar="FILE.csv", help="write each image's name and what was read in it")
    add("--json", metavar="FILE", help="write the numbers, and every digit's confidence and box")
    share, text = typed(number(least=0, most=1)), "print ? for a digit whose confidence is below X"
    add("--min-confidence", type=share, default=0, metavar="X", help=text)
    add("--model", metavar="FILE", help="a file from --teach, or a classifier from --save")
    add("--threads", type=typed(whole(1, 1024)), metavar="N", help=THREADS.metadata["help"])
    data_flags.add_reading(parser.section("reading a data set (its labels are ignored)"))
    add = parser.section("teaching it your handwriting")
    add("--teach", metavar="FILE.csv", help="an --out file with its labels corrected")
    add("--save", metavar="FILE.npz", help="where to write the tuned reader")
    words = parser.words(argv)
    end = words.index("--") if "--" in words else len(words)  # which argparse would lose sight of
    args = parser.parse_intermixed_args(words[:end])
    args.files += words[end + 1 :]

    reads = args.files or args.plot or args.out or args.json or args.review
    if args.teach or args.save:
        if reads or args.table or args.checked or not (args.teach and args.save):
            parser.error("--teach and --save go together, with no files to read")
    elif args.checked:
        if reads or not args.table:
            parser.error("--checked and --table go together, with no files to read")
    elif not args.files:
        parser.error("the following arguments are required: FILE")
    with one_line_errors(), Stopwatch(announce=True), ExitStack() as scratch:
        scratch.enter_context(threads.using(args.threads))
        try:
            if args.teach:
                teach(args, scratch)
            elif args.checked:
                reports.convert_checked(args)
            elif not reports.predict(args):
                sys.exit(1)
        except MemoryError:
            raise InputError("out of memory; give fewer or smaller pictures") from None


if __name__ == "__main__":
    main()
