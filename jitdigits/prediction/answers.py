"""What a model reads in each picture, page or set of images that it is given."""

import argparse
import contextlib
import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitdigits import data_flags, methods, model_data
from jitdigits.classifier import Classifier
from jitdigits.errors import USER_ERRORS, InputError, describe, prefix_errors
from jitdigits.inputs import containers, pictures
from jitdigits.inputs.named_arrays import Content
from jitdigits.inputs.options import Options
from jitdigits.inputs.sources import Source
from jitdigits.inputs.style import refuse_inverted
from jitdigits.photo import corrections, reader
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.likeness import is_like_training_images
from jitdigits.photo.reading import UNSURE, Reading
from jitdigits.support.files import Json
from jitdigits.support.outputs import Outputs, Overwrite, protect

MNIST_SIZE = 28, 28
SHIPPED_FINDER, SHIPPED_CLASSIFIER = "the shipped finder", "the shipped MNIST classifier"

Model = Classifier | Finder


@functools.cache
def _default_classifier() -> Classifier:
    return methods.load_model(reader.CLASSIFIER_FILE)


def _classifier(model: Model | None) -> Classifier:
    return model if isinstance(model, Classifier) else _default_classifier()


def longest_side(model: Model | None) -> int:
    return max((reader.LONGEST, *getattr(model, "image_shape_", ())))


def read_page(page: pictures.Page, model: Model | None) -> Reading:
    if model is None and _is_like_mnist(page):
        model = _default_classifier()  # which does better than the finder on its own kind of image
    return reader.read(page.picture, model, page.size)


def _is_like_mnist(page: pictures.Page) -> bool:
    if page.size != MNIST_SIZE:
        return False
    grey = np.asarray(page.picture.convert("L"))
    return is_like_training_images(grey, _default_classifier().style_)


class Answer(NamedTuple):
    """Of a picture, a page, or a whole set of images."""

    name: str
    entry: Json  # for --json
    reading: Reading | None = None
    ids: list[str] | None = None  # a table's own name for each image
    id_name: str = ""
    checksum: str = ""  # of a picture's pixels, under which the review page keeps its edits


def _for_picture(
    path: Path, file: str, model: Model | None, args: argparse.Namespace
) -> Iterator[Answer]:
    """A page that cannot be read is reported, and the rest go on."""
    with pictures.pages(path, longest_side(model)) as pages:
        for number, decode in enumerate(pages, 1):
            name = corrections.page_name(file, number, len(pages))
            try:
                page = decode()
                with prefix_errors(name):
                    reading = read_page(page, model)
            except USER_ERRORS as error:
                failure = _failure(file, error, path).entry
                yield Answer(name, failure | {"page": number})
                continue
            reading.min_confidence = args.min_confidence
            entry = {"file": file, "page": number, "text": reading.text}
            for key in ("confidence", "turn", "numbers", "digits"):
                entry[key] = getattr(reading, key)
            shipped = SHIPPED_CLASSIFIER if _is_like_mnist(page) else SHIPPED_FINDER
            entry["model"] = args.model or shipped
            checksum = hashlib.sha256(page.picture.tobytes()).hexdigest()[:24]
            yield Answer(name, entry, reading, checksum=checksum)


def _for_set(content: Content, file: str, model: Model | None, args: argparse.Namespace) -> Answer:
    """The images of a data set go to a classifier as they are."""
    classifier, (images, _, ids, id_name, _) = _classifier(model), content
    with prefix_errors(file):
        if args.invert is None:
            refuse_inverted(images, classifier.style_)
        scores = classifier._confidences(images)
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
    entry |= {"ids": ids} if ids else {}
    entry["model"] = args.model if classifier is model else SHIPPED_CLASSIFIER
    return Answer(file, entry, None, ids, id_name)


def for_files(names: list[str], model: Model | None, args: argparse.Namespace) -> Iterator[Answer]:
    """A file that cannot be read is reported, and the rest go on."""
    for name in names:
        try:
            with contextlib.ExitStack() as scratch:
                yield from _for_path(name, scratch, model, args)
        except Overwrite:
            raise
        except USER_ERRORS as error:
            yield _failure(name, error)


def _for_path(
    name: str, scratch: contextlib.ExitStack, model: Model | None, args: argparse.Namespace
) -> Iterator[Answer]:
    def read(options: Options) -> Content | Path:
        """A set's test images, if it has any. Or the folder, if its pictures count as photos."""
        source = Source([path], options, scratch, functools.partial(protect, outputs(args)))
        if source.listings[0].holds_pictures() and not options.converts:
            return source.listings[0].place
        model_data.follow(_classifier(model), options)
        return source.unlabelled(source.first_images("FILE", prefer_test=True))

    path = Path(name)
    if args.shape or not containers.is_picture(path):
        found = model_data.read_like(model, data_flags.reading(args), read, [path])
        if isinstance(found, Content):
            yield _for_set(found, name, model, args)
            return
        path = found
    files = pictures.find(path) if path.is_dir() else [path]
    protect(outputs(args), files)
    for file in files:
        shown = name if file == path else str(name / file.relative_to(path))
        try:
            yield from _for_picture(file, shown, model, args)
        except USER_ERRORS as error:
            yield _failure(shown, error, file)


def _failure(file: str, error: BaseException, path: Path | None = None) -> Answer:
    if isinstance(error, MemoryError):
        error = InputError(f"{file}: out of memory; shrink it, or close other programs")
    cause = describe(error).replace(str(path or file), file)
    print(f"error: {cause}", file=sys.stderr)
    nothing = {"text": "", "confidence": 0.0, "numbers": [], "digits": []}
    return Answer(file, {"file": file, **nothing, "error": cause})


def outputs(args: argparse.Namespace) -> Outputs:
    return {f"--{name}": getattr(args, name) for name in ("plot", "json", "out", "table", "review")}
