"""A path that a data flag names: find its arrays, pair them, read them and convert them."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, blaming, describe, notify
from jitdigits.inputs import arrays, containers, conversion, emnist, matching, names, pairing
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.found import (
    CLASS_FOLDERS,
    IDX,
    PICTURES,
    TABLE,
    Content,
    Found,
    Guard,
    Options,
    Unlabelled,
)
from jitdigits.inputs.names import IMAGES, LABELS, TEST, TRAIN, VALIDATION

NOTHING = "give a data file, or a folder of them or of pictures (a saved model goes to --load)"


class Source:
    def __init__(
        self, path: Path, options: Options, scratch: contextlib.ExitStack, guard: Guard
    ) -> None:
        self.path, self.options, self.scratch, self.guard = path, options, scratch, guard
        self.holdings = self._search(path, IMAGES)
        self.is_spread = False  # whether the labels have turned out to lie in another file
        self.mentioned: set[Found] = set()  # what has been read, or named as passed over
        self.have_labels: set[Found] = set()

    def _search(self, path: Path, role: str) -> containers.Holdings:
        self.guard([path, *path.parents])
        holdings = containers.search(path, self.scratch, role)
        # Whether or not this run reads it, data is never overwritten. A stray plot may be.
        data = [a for a in holdings.found if a.role and (a.part or a.kind != PICTURES)]
        self.guard([*holdings.archives, *(file for a in data for file in (a.path, *a.files))])
        return holdings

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

    def first_images(self, flag: str, prefer_test: bool = False) -> list[Found]:
        parts = [TEST, VALIDATION, None, TRAIN] if prefer_test else [TRAIN, None]
        named = self.holdings.named
        if self.holdings.place.is_file():
            parts += [TEST, VALIDATION]
        with blaming(self.path):
            images = pairing.first_images(named, parts, flag)
        if not images:
            if self.holdings.faults:
                raise self.holdings.faults[0]
            there = f"it holds {pairing.listed(named)}" if named else NOTHING
            wanted = "images" if prefer_test else "training images"
            raise InputError(f"{self.path}: no {wanted} for {flag} here; {there}")
        self._notice_the_rest(images)
        return images

    def _notice_the_rest(self, pieces: list[Found]) -> None:
        def is_rival(other: Found) -> bool:
            if other.role == LABELS:  # class folders have their own
                return images.kind == CLASS_FOLDERS
            is_copy = other.part == images.part and other.shape and other.shape == images.shape
            return other.role == IMAGES and other.part in (None, images.part) and not is_copy

        images = pieces[0]
        rivals = [other for other in self.holdings.named if other not in pieces and is_rival(other)]
        self.mentioned.update(rivals)
        if rivals:
            notify(f"{images.name} is read, and these are passed over: {pairing.listed(rivals)}")
        for fault in self.holdings.faults:
            notify(f"passed over {describe(fault)}")

    def notice_unread(self) -> None:
        """At the end: name the other files of either set, but for copies of what was read."""
        done = {key for a in self.mentioned for key in (str(a.path), a.shape and (a.shape, a.part))}
        rest = [a for a in self.holdings.found if not done & {str(a.path), (a.shape, a.part)}]
        if rest := [array for array in rest if array.part]:
            notify(f"passed over {pairing.listed(rest)}")

    def test_images(self, pieces: list[Found]) -> Iterator[list[Found]]:
        """Any test images, and then any validation images, which may stand in for them."""
        train = pieces[0]
        if train.part in (TEST, VALIDATION):
            return
        is_whole = train.kind == TABLE and not self.is_spread  # such a file has no relatives
        found = self.holdings.found if is_whole else self.found
        for part in (TEST, VALIDATION):
            with blaming(self.path):
                test = pairing.test_images(pieces, found, part)
            if test:
                is_unasked = test[0] not in self.holdings.found and test[0].kind != IDX
                if part == VALIDATION or is_unasked:
                    notify(f"{test[0].name} serves as the test set")
                yield test
            elif part == TEST:
                _refuse_lone_labels(train, found)

    def labelled(self, pieces: list[Found], labels_path: Path | None, flag: str) -> Labelled:
        """`flag` is the one that `labels_path` comes from."""
        if len(pieces) == 1:
            return self._labelled(pieces[0], labels_path, flag)
        keys = [piece.key for piece in pieces]
        try:
            parts = [self._labelled(piece, labels_path, flag) for piece in pieces]
            if not names.are_pieces(keys):
                raise InputError(
                    f"{self.path}: there are different sets; name one with --data or --test-data: "
                    + pairing.listed(pieces)
                )
            notify(f"these are joined as one set: {pairing.listed(pieces)}")
        except Unlabelled:
            if labels_path or self.is_spread or pieces[0] in self.have_labels:
                raise
            parts, classes = [], names.differences(keys)
            for piece, label in zip(pieces, classes, strict=True):
                images = self.unlabelled([piece]).values
                parts.append(Labelled(images, np.full(len(images), label)))
            notify(f"each name is taken for a class, as {classes[0]} in {pieces[0].name}")
        images = _joined([part.images for part in parts], pieces)
        whole = Labelled.checked(images, np.concatenate([part.labels for part in parts]))
        headings = [key for key in ("id", "file") if all(key in part.origin for part in parts)]
        origin = {key: np.concatenate([part.origin[key] for part in parts]) for key in headings}
        return whole.coming_from({"index": np.arange(len(images))} | origin)

    def _labelled(self, images: Found, labels_path: Path | None, flag: str) -> Labelled:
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
        elif content and content.labels is None and content.holds_files:
            with blaming(images.name):
                content = content._replace(labels=matching.labels_in_names(content.values, options))
        if content is None or content.labels is None:
            raise self._unlabelled(images, labels, flag)
        with blaming(f"{images.name} and {labels.name}" if labels else images.name):
            heading = "file" if content.holds_files else "id"
            content = self._converted(images, content)
            result = Labelled.checked(content.values, content.labels)
        self.have_labels.add(images)
        origin = {"index": np.arange(len(result.labels))}
        if content.ids:
            origin[heading] = np.array(content.ids, object)
        return self._with_class_names(images, result).coming_from(origin)

    def unlabelled(self, pieces: list[Found]) -> Content:
        """The images alone, for prediction."""
        if len(pieces) > 1:
            return Content(_joined([self.unlabelled([piece]).values for piece in pieces], pieces))
        [images] = pieces
        if images.shape:
            with blaming(images.name):
                conversion.check_header(images.shape, None, self.options.pixels)
        content = self._read(images, replace(self.options, expects_labels=False))
        if (
            content.values.ndim == 2
            and len(content.values) > 1
            and content.values.size == self.options.pixels
        ):
            content = Content(content.values[None])  # the rows of one image
        with blaming(images.name):
            return self._converted(images, content._replace(labels=None))

    def _read(self, array: Found, options: Options) -> Content:
        self.guard([array.path, *array.files])
        self.mentioned.add(array)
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
        (values, labels, ids, *_), options = content, self.options
        if content.holds_files:
            ids = [file.relative_to(images.path).as_posix() for file in values]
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
        self.options.checksums.append(arrays.checksum(pixels))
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


def _joined(parts: list[np.ndarray], pieces: list[Found]) -> np.ndarray:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError(f"the images differ in size; see --resize: {pairing.listed(pieces)}")
    arrays.check_size(sum(map(len, parts)), parts[0][0].size)
    return np.concatenate(parts)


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
