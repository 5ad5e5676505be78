"""A path that a data flag names: find its arrays, pair them, read them and convert them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, blaming, describe, notify
from jitdigits.inputs import arrays, containers, conversion, emnist, matching, pairing
from jitdigits.inputs.found import CLASS_FOLDERS, IDX, PICTURES, TABLE, Content, Found, Options
from jitdigits.inputs.labelled import Labelled
from jitdigits.inputs.names import IMAGES, LABELS, TEST, TRAIN, VALIDATION

# It is shown the files before they are read, and may refuse them.
Guard = Callable[[Iterable[Path]], object]

NOTHING = "give a data file, or a folder of them or of pictures (a saved model goes to --load)"


class Unlabelled(InputError):
    """These images come with no labels."""


class Source:
    def __init__(
        self, path: Path, options: Options, scratch: contextlib.ExitStack, guard: Guard
    ) -> None:
        self.path, self.options, self.scratch, self.guard = path, options, scratch, guard
        self.holdings = self._search(path, IMAGES)
        self.is_spread = False  # whether the labels have turned out to lie in another file

    def _search(self, path: Path, role: str) -> containers.Holdings:
        self.guard([path, *path.parents])
        return containers.search(path, self.scratch, role)

    @cached_property
    def found(self) -> list[Found]:
        """What the path holds. If that is a single array, also what the files beside it hold."""
        place, found, *_ = self.holdings
        is_single = place.is_file() and len(found) == 1
        return found + containers.relatives(place) if is_single else found

    def holds_pictures(self) -> bool:
        """As its main content. A stray plot beside train.csv and test.csv does not count."""
        images = [array for array in self.holdings.found if array.role == IMAGES]
        kinds = {array.kind for array in images if array.part} or {array.kind for array in images}
        return bool(kinds & {CLASS_FOLDERS, PICTURES})

    def first_images(self, flag: str, prefer_test: bool = False) -> Found:
        parts = [TEST, VALIDATION, None, TRAIN] if prefer_test else [TRAIN, None]
        named = self.holdings.named
        if self.holdings.place.is_file():
            parts += [TEST, VALIDATION]
        with blaming(self.path):
            images = pairing.first_images(named, parts, flag)
        if images is None:
            if self.holdings.faults:
                raise self.holdings.faults[0]
            there = f"it holds {pairing.listed(named)}" if named else NOTHING
            wanted = "images" if prefer_test else "training images"
            raise InputError(f"{self.path}: no {wanted} for {flag} here; {there}")
        self._notice_the_rest(images)
        return images

    def _notice_the_rest(self, images: Found) -> None:
        def is_rival(other: Found) -> bool:
            if other.role == LABELS:  # class folders have their own
                return images.kind == CLASS_FOLDERS
            is_copy = other.part == images.part and other.shape and other.shape == images.shape
            return other.role == IMAGES and other.part in (None, images.part) and not is_copy

        rivals = [other for other in self.holdings.named if other is not images and is_rival(other)]
        if rivals:
            notify(f"{images.name} is read, and these are passed over: {pairing.listed(rivals)}")
        for fault in self.holdings.faults:
            notify(f"passed over {describe(fault)}")

    def test_images(self, train: Found) -> Iterator[Found]:
        """Any test images, and then any validation images, which may stand in for them."""
        if train.part in (TEST, VALIDATION):
            return
        is_whole = train.kind == TABLE and not self.is_spread  # such a file has no relatives
        found = self.holdings.found if is_whole else self.found
        for part in (TEST, VALIDATION):
            with blaming(self.path):
                test = pairing.test_images(train, found, part)
            if test:
                is_unasked = test not in self.holdings.found and test.kind != IDX
                if part == VALIDATION or is_unasked:
                    notify(f"{test.name} serves as the test set")
                yield test
            elif part == TEST:
                _refuse_lone_labels(train, found)

    def labelled(self, images: Found, labels_path: Path | None, flag: str) -> Labelled:
        """`flag` is the one that `labels_path` comes from."""
        options = self.options
        labels = self._given_labels(images, labels_path, flag) if labels_path else None
        if labels is None and images.kind not in (TABLE, CLASS_FOLDERS):
            labels = pairing.labels_for(images, self.found, options.label_column, flag)
        if labels and images.kind == TABLE:  # then --label-column is for the table of labels
            options = replace(options, label_column=None, expects_labels=False)
        content = None if images.shape else self._read(images, options)
        if labels is None and content is not None and content.labels is None:
            labels = pairing.labels_for(images, self.found, options.label_column, flag)

        if labels:
            self.is_spread = True
            content = self._with_labels(images, content, labels)
        if content is None or content.labels is None:
            raise self._unlabelled(images, labels, flag)
        with blaming(f"{images.name} and {labels.name}" if labels else images.name):
            content = self._converted(images, content)
            result = Labelled.checked(content.values, content.labels)
        return self._with_class_names(images, result)

    def unlabelled(self, images: Found) -> Content:
        """The images alone, for prediction."""
        if images.shape:
            with blaming(images.name):
                conversion.check_header(images.shape, None, self.options.pixels)
        content = self._read(images, replace(self.options, expects_labels=False))
        if content.values.dtype == object and isinstance(content.values.flat[0], Path):
            content = content._replace(
                ids=[str(f.relative_to(images.path)) for f in content.values]
            )
        with blaming(images.name):
            return self._converted(images, content._replace(labels=None))

    def _read(self, array: Found, options: Options) -> Content:
        self.guard([array.path, *array.files])
        return array.read(options)

    def _given_labels(self, images: Found, path: Path, flag: str) -> Found:
        labels = [array for array in self._search(path, LABELS).named if array.role == LABELS]
        if len(labels) == 1:
            return labels[0]
        stand_in = replace(images, path=path, key=images.part or "")  # whatever its family
        if chosen := pairing.labels_for(stand_in, labels, self.options.label_column, flag):
            return chosen
        there = f"name one of {pairing.listed(labels)}" if labels else "give a vector or a table"
        raise InputError(f"{flag} {path}: no labels for {images.name} here; {there}")

    def _with_labels(self, images: Found, content: Content | None, labels: Found) -> Content:
        """The labels are read first, since their count tells along which axis the images lie."""
        shape = content.values.shape if content else images.shape or ()
        table = self._read(labels, self.options)
        with blaming(labels.name):
            vector = matching.as_vector(table.values, (shape[0], shape[-1]))
            if labels.kind == TABLE and not table.ids and len(vector) == shape[0] + 1:
                vector = _without_header(vector)
        if content is None:
            with blaming(images.name):
                conversion.check_header(shape, len(vector), None)
            content = self._read(images, self.options)
        with blaming(labels.name):
            return matching.join(content, table._replace(values=vector))

    def _converted(self, images: Found, content: Content) -> Content:
        (values, labels, ids, _), options = content, self.options
        if values.dtype == object and values.ndim == 1:
            from jitdigits.inputs import picture_sets  # Pillow is slow to import

            labels = None if labels is None else arrays.as_labels(labels, len(values))
            values, readable = picture_sets.decode(values, self.options)
            labels = None if labels is None else labels[readable]
            ids = [ids[i] for i in readable] if ids else [str(i + 1) for i in readable]
            if options.deep_white and not options.pixel_range:  # they have been scaled already
                options = replace(options, pixel_range=(0, 255))
        elif images.kind != TABLE:
            count = None if labels is None else len(labels)
            values = conversion.images_first(values, count, self.options.pixels)
        pixels = conversion.to_images(values, options, emnist.is_transposed(images))
        self.options.pixels = None if self.options.resize else pixels[0].size
        return content._replace(values=pixels, labels=labels, ids=ids)

    def _with_class_names(self, images: Found, part: Labelled) -> Labelled:
        """Not if the training set or the model has numbers for classes."""
        classes = self.options.classes
        mapping = emnist.mapping_for(images, self.holdings.found)
        is_numbered = part.labels.dtype.kind != "U"
        if mapping and is_numbered and (classes is None or classes.dtype.kind == "U"):
            self.guard([mapping.path])
            return Labelled.checked(part.images, emnist.named(part.labels, mapping))
        return part

    def _unlabelled(self, images: Found, labels: Found | None, flag: str) -> InputError:
        if labels:
            return Unlabelled(f"{labels.name} names no picture in {images.name}; see {flag}")
        if images.kind == IDX:  # these always come in pairs
            return InputError(f"{images.name}: its labels file is missing or damaged; see {flag}")
        if images.kind == TABLE:
            return Unlabelled(
                f"{images.name}: its columns look like pixels with no label; give {flag} or "
                "--label-column, or label such images with predict_digits.py"
            )
        others = [array for array in self.holdings.found if array is not images]
        return Unlabelled(
            f"{images.name}: no labels for these images; give {flag}"
            + ("" if images.shape else ", or put each class in a subfolder")
            + (f"; there is also {pairing.listed(others)}" if others else "")
        )


def _refuse_lone_labels(train: Found, found: list[Found]) -> None:
    for array in found:
        if array.shape and (array.role, array.part, array.family) == (LABELS, TEST, train.family):
            raise InputError(f"{array.name}: its images file or array is missing; add it")


def _without_header(labels: np.ndarray) -> np.ndarray:
    """For a column with one label too many. pandas heads an unnamed column with 0."""
    if labels[0] == 0 or (labels.dtype.kind == "U" and labels[0] not in labels[1:]):
        notify(f"the first label, {labels[0]}, is taken for a header, as there is one too many")
        return labels[1:]
    return labels
