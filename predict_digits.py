"""Read handwritten digits in photos, scans and drawings.

    python predict_digits.py photo.jpg                      # path, text and confidence
    python predict_digits.py scans/ --plot seen.png         # show what the model saw
    python predict_digits.py test.csv --out submission.csv  # Kaggle's table, or an IDX file
    python predict_digits.py photo.jpg --model mine.npz     # any model written by --save

The confidence is that of the least certain digit: a network's probability, KNN's share of the k
votes, or the share of its pairwise votes that an SVM's winning class won.
"""

import argparse
import contextlib
import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ann_mnist import ANN
from cnn_mnist import CNN
from jitdigits import datasets, photo
from jitdigits.classifier import Classifier
from jitdigits.errors import USER_ERRORS, InputError, blaming, describe, notify, one_line_errors
from jitdigits.inputs import idx_sets, pictures, tables
from jitdigits.inputs.labelled import file_images
from jitdigits.photo import Reading, hands
from jitdigits.storage import modelfile
from jitdigits.storage.modelfile import damaged
from jitdigits.support import text
from jitdigits.support.files import PathLike, check_outputs, replacing, write_json
from jitdigits.support.flags import Parser
from jitdigits.support.stopwatch import Stopwatch
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

JSON_FORMAT = 1
MOST_PLOTTED = 24
RECIPE = {
    "layers": "conv16x5-max2-relu-conv32x3-max2-relu-dense128-relu",
    "output": "softmax",
    "optimizer": "adam",
    "schedule": "linear",
    "batch": 64,
    "lr": 0.005,
    "epochs": 4,
    "deskew": True,
    "rotate": 10,
    "zoom": 0.12,
    "elastic": 0.025,
    "skip_below": 0.01,
}


def load_model(path: PathLike | None = None) -> Classifier:
    """The model in a file, whatever its method. With no path, the default model."""
    if path is None:
        return _default_model()
    with blaming(path):
        stored = modelfile.read(path)
        for cls in (MLP, ANN, CNN, KNN, SVM):
            if cls.method == str(stored.entry("method")):
                return cls.from_file(stored)
        raise damaged("its method is unknown")


def _default_model() -> Classifier:
    """Trained on first use, and kept under a name that changes with the recipe."""
    recipe = repr(RECIPE).encode() + Path(hands.__file__).read_bytes()
    name = f"default-{hashlib.sha256(recipe).hexdigest()[:12]}.npz"
    path = platformdirs.user_cache_path("jitdigits") / name
    with contextlib.suppress(InputError, OSError):
        return CNN.load(path)

    print(f"Training the default model once, for {path}...", file=sys.stderr)
    mnist = datasets.load().train
    more = hands.other_hands(mnist.images, seed=0)
    model = CNN().set_params(**RECIPE).fit(*map(np.concatenate, zip(mnist, more, strict=True)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
    except OSError as error:
        notify(f"the default model could not be kept ({describe(error)})")
    return model


def read_picture(path: Path, model: Classifier) -> Reading:
    picture, size = pictures.read(path, max(photo.LONGEST, *model.image_shape_))
    with blaming(path):
        return photo.read(picture, model, size)


def _read_table(path: Path, model: Classifier, label_column: str | None) -> np.ndarray:
    """Each class's score for every image of a CSV or IDX file. These are used as they are."""
    if tables.NAME.search(path.name):
        images = tables.read_images(path, label_column, model.n_features_in_)
    else:
        images = idx_sets.read_images(path)
    with blaming(path):
        return model.confidences(file_images(images))


def _is_table(path: Path) -> bool:
    named_so = tables.NAME.search(path.name) or idx_sets.SUFFIX.search(path.name)
    return bool(named_so) and not path.is_dir()


def _files(names: list[str]) -> list[str]:
    """A folder stands for its images. An empty one stays in the list, to be reported."""
    files = []
    for name in names:
        found = (
            pictures.find(Path(name)) if os.path.isdir(name) and os.access(name, os.R_OK) else []
        )
        files += list(map(str, found)) or [name]
    return files


def _predict(args: argparse.Namespace) -> bool:
    """Returns whether every file could be read."""
    files = _files(args.files)
    outputs = {"--plot": args.plot, "--json": args.json, "--out": args.out}
    check_outputs(outputs, [*files, args.model])
    if args.plot and not args.plot.lower().endswith(".png"):
        raise InputError(f"--plot {args.plot}: the plot is a PNG; end its name in .png")
    model = load_model(args.model)

    count = 0  # of images in tables
    entries: list[dict[str, Any]] = []
    plotted: list[tuple[str, Reading]] = []
    rows: list[tuple[object, object]] = []
    for file in files:
        path = Path(file)
        try:
            if path.is_dir():
                raise InputError(f"{file}: no images in this folder; name a CSV or IDX file itself")
            if _is_table(path):
                scores = _read_table(path, model, args.label_column)
                labels = model.classes_[scores.argmax(axis=1)].tolist()
                digits = [
                    {"label": label, "confidence": confidence, "box": None}
                    for label, confidence in zip(labels, scores.max(axis=1).tolist(), strict=True)
                ]
                rows += enumerate(labels, count + 1)
                count += len(labels)
                words = " ".join(map(str, labels))
                shown = f"{len(labels)} images" if args.out else words
            else:
                reading = read_picture(path, model)
                digits, words = reading.digits(), reading.text
                shown = words if digits else "no digit found"
                rows.append((file, words))
                if len(plotted) < MOST_PLOTTED:
                    plotted.append((file, reading))
        except USER_ERRORS as error:
            print(f"error: {describe(error)}", file=sys.stderr)
            entries.append({"file": file, "text": "", "digits": [], "error": describe(error)})
            continue
        entries.append({"file": file, "text": words, "digits": digits})
        confidence = min((digit["confidence"] for digit in digits), default=0)
        print(text.one_line(file), text.one_line(shown), f"{confidence:.3f}", sep="\t", flush=True)

    if args.json:
        write_json(args.json, {"format": JSON_FORMAT, "files": entries})
    if args.out and rows:
        text.write_csv(args.out, [("ImageId", "Label"), *rows])
    if args.plot:
        _plot(args.plot, plotted, len(files))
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


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="pictures, folders of them, CSV or IDX files")
    add("--model", metavar="FILE", help="a saved model (default: a CNN, trained on first use)")
    add("--plot", metavar="FILE.png", help="draw the boxes, what the model saw, and its answers")
    add("--json", metavar="FILE", help="write every digit's label, confidence and box")
    add("--out", metavar="FILE.csv", help="write ImageId,Label")
    add("--label-column", metavar="COLUMN", help="a CSV's label column, which is passed over")
    args = parser.parse_intermixed_args(argv)
    with one_line_errors(), Stopwatch(announce=True):
        if not _predict(args):
            sys.exit(1)


if __name__ == "__main__":
    main()
