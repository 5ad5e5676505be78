"""The paths that a data flag names: find their arrays, pair them, read them and convert them."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, describe, notify, prefix_errors
from jitdigits.inputs import arrays, containers, conversion, emnist, matching, names, pairing
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.named_arrays import IDX, PICTURES, TABLE, Content, NamedArray
from jitdigits.inputs.names import IMAGES, LABELS, TEST, TRAIN, VALIDATION
from jitdigits.inputs.options import Guard, Options, Unlabelled

NOTHING = "give a data file, or a folder of them or of pictures (a saved model goes to --load)"


class Source:
    def __init__(
        self, paths: list[Path], options: Options, scratch: contextlib.ExitStack, guard: Guard
    ) -> None:
        self.options, self.scratch, self.guard = options, scratch, guard
        self.listings = [self._search(path, IMAGES) for path in paths]
        self.home = {array: listing for listing in self.listings for array in listing.found}
        self.is_spread = False  # whether the labels have turned out to lie in another file
        self.mentioned: set[NamedArray] = set()  # what has been read, or named as passed over

    def _search(self, path: Path, role: str) -> containers.Listing:
        self.guard([path, *path.parents])
        listing = containers.search(path, self.scratch, role)
        # Whether or not this run reads it, data is never overwritten. A stray plot may be.
        data = [a for a in listing.found if a.role and (a.part or a.kind != PICTURES)]
        self.guard([*listing.archives, *(file for a in data for file in (a.path, *a.files))])
        return listing

    def first_images(self, flag: str, prefer_test: bool = False) -> list[NamedArray]:
        """An array for each path, or several whose names may be their classes."""
        chosen = []
        for listing in self.listings:
            parts = [TEST, VALIDATION, None, TRAIN] if prefer_test else [TRAIN, None]
            parts += [TEST, VALIDATION] if listing.place.is_file() else []
            with prefix_errors(listing.place):
                images = pairing.first_images(listing.named, parts, flag)
            if not images:
                there = f"it holds {pairing.listed(listing.named)}" if listing.named else NOTHING
                wanted = "images" if prefer_test else "training images"
                nothing = InputError(f"{listing.place}: no {wanted} for {flag} here; {there}")
                raise next(iter(listing.faults), nothing)
            if rivals := pairing.rivals(images, listing.named):
                notify(f"{images[0].name} is read; passed over {pairing.listed(rivals)}")
            for fault in listing.faults:
                notify(f"passed over {describe(fault)}")
            self.mentioned.update(images + rivals)
            chosen += images
        return chosen

    def notice_unread(self) -> None:
        """At the end: name the other sets and parts, but for copies of what was read."""
        done = {key for a in self.mentioned for key in (str(a.path), a.shape and (a.shape, a.part))}
        rest = [a for a in self.home if not done & {str(a.path), (a.shape, a.part)} and a.part]
        if rest:
            notify(f"passed over {pairing.listed(rest)}")

    def test_images(self, train: list[NamedArray]) -> Iterator[list[NamedArray]]:
        """Any test images, and then any validation images, which may stand in for them."""
        for part in (TEST, VALIDATION):
            tests: dict[str, NamedArray] = {}
            for listing in self.listings:
                own = [a for a in train if self.home[a] is listing and a.part in (None, TRAIN)]
                is_whole = not own or (own[0].kind == TABLE and not self.is_spread)
                found = listing.found if is_whole else listing.with_relatives
                with prefix_errors(listing.place):
                    for test in own and pairing.test_images(own, found, part):
                        if part == VALIDATION or (test not in listing.found and test.kind != IDX):
                            notify(f"{test.name} serves as the test set")
                        tests[test.name], self.home[test] = test, listing
            if tests:
                yield list(tests.values())

    def labelled(self, chosen: list[NamedArray], label_paths: list[Path], flag: str) -> Labelled:
        """`flag` is the one that `label_paths` come from: none, one for all, or one for each."""
        if len(label_paths) not in (0, 1, len(chosen)):
            raise InputError(f"{flag} takes one path, or one for each set of images")
        is_listed = len({self.home[array] for array in chosen}) == len(chosen)
        sets = [chosen] if len(label_paths) == 1 else [[array] for array in chosen]
        parts: list[Labelled] = []
        try:
            for n, images in enumerate(sets):
                if not is_listed and (parts or label_paths):
                    raise pairing.different_sets(chosen, flag.replace("labels", "data"))
                parts += self._parts(images, label_paths[n] if label_paths else None, flag)
        except Unlabelled:
            classes = names.classes([array.inner or array.path.name for array in chosen])
            if parts or label_paths or self.is_spread or not classes:
                raise
            parts = list(map(_all_of_a_class, self._each_unlabelled(chosen), classes))
            notify(f"each name is taken for a class, as {classes[0]} in {chosen[0].name}")
        return parts[0] if len(parts) == 1 else _one_after_another(parts, chosen)

    def _parts(self, chosen: list[NamedArray], given: Path | None, flag: str) -> Iterator[Labelled]:
        """One for each piece, unless one array of labels is for them all."""
        first, pieces = chosen[0], _pieces_of(chosen)
        options = self.options
        if given and first.kind == TABLE:  # then --label-column is for the table of labels
            options = replace(options, label_column=None, expects_labels=False)
        read = functools.lru_cache(1)(lambda array: self._read(array, options))
        labels = self._given_labels(first, given, flag) if given else None
        if not labels and (first.shape or read(pieces[0]).labels is None):
            found = self.home[first].with_relatives
            labels = pairing.labels_for(first, found, options.label_column, flag)
        if not labels and first.shape:
            raise self._unlabelled(first, None, flag)
        self.is_spread |= bool(labels)
        self.mentioned.update([first, labels or first])
        if len(pieces) > len(chosen):
            notify(f"these are joined as one set: {pairing.listed(pieces)}")

        for images, own in pairing.by_piece(pieces, labels):
            content = self._with_labels(images, own, read) if own else read(images[0])
            with prefix_errors(" and ".join(array.name for array in (images[0], own) if array)):
                if not own and content.labels is None and content.holds_files:
                    content = matching.with_labels_in_names(content, options)
                part = None if content.labels is None else self._checked(images[0], content)
            if part is None:
                raise self._unlabelled(first, own, flag)
            yield self._with_class_names(first, part).coming_from(part.origin)

    def _with_labels(self, images: list[NamedArray], labels: NamedArray, read: Callable) -> Content:
        """The labels are read first, since their count tells along which axis the images lie."""
        table = self._read(labels, self.options)
        if len(images) == 1 and (shape := images[0].shape):
            with prefix_errors(labels.name):
                count = len(matching.as_vector(table.values, (shape[0], shape[-1])))
            with prefix_errors(images[0].name):
                conversion.check_header(shape, count, self.options.pixels)
        content = _stacked(list(map(read, images)), images, self.options)
        with prefix_errors(labels.name):
            return matching.join(content, table, labels.kind == TABLE, self.home)

    def _checked(self, images: NamedArray, content: Content) -> Labelled:
        converted, places = self._converted(images, content)
        origin = {"index": places}
        if converted.ids:
            origin["file" if content.holds_files else "id"] = np.array(converted.ids, object)
        return Labelled.checked(converted.values, converted.labels).coming_from(origin)

    def unlabelled(self, chosen: list[NamedArray]) -> Content:
        """The images alone, for prediction."""
        if len(chosen) > 1:
            notify(f"these are read one after another: {pairing.listed(chosen)}")
        parts = self._each_unlabelled(_pieces_of(chosen))
        return _stacked(parts, chosen, Options()) if len(parts) > 1 else parts[0]

    def _each_unlabelled(self, chosen: list[NamedArray]) -> list[Content]:
        options, contents = self.options, []
        conversion.settle_axis([array.shape for array in chosen], options)
        for images in chosen:
            with prefix_errors(images.name):
                if images.shape:
                    conversion.check_header(images.shape, None, options.pixels)
            content = self._read(images, replace(options, expects_labels=False))
            values = content.values
            if values.ndim == 2 and len(values) > 1 and values.size == options.pixels:
                content = Content(values[None])  # the rows of one image
            with prefix_errors(images.name):
                contents.append(self._converted(images, content._replace(labels=None))[0])
        return contents

    def _read(self, array: NamedArray, options: Options) -> Content:
        self.guard([array.path, *array.files])
        self.mentioned.add(array)
        return array.read(options)

    def _given_labels(self, images: NamedArray, path: Path, flag: str) -> NamedArray:
        labels = [array for array in self._search(path, LABELS).named if array.role == LABELS]
        if len(labels) == 1:
            return labels[0]
        stand_in = replace(images, path=path, key=images.part or "")  # whatever its family
        if chosen := pairing.labels_for(stand_in, labels, self.options.label_column, flag):
            return chosen
        there = f"name one of {pairing.listed(labels)}" if labels else "give a vector or a table"
        raise InputError(f"{flag} {path}: no labels for {images.name} here; {there}")

    def _converted(self, images: NamedArray, content: Content) -> tuple[Content, np.ndarray]:
        """Upright bytes, and the place of each among the images that were listed."""
        (values, labels, ids, id_name, _), options = content, self.options
        ids, places = ids if id_name else None, None
        if content.holds_files:
            folder = images.path.parent if images.mark else images.path
            ids = [Path(os.path.relpath(str(file), str(folder))).as_posix() for file in values]
        if values.dtype == object and values.ndim == 1:
            from jitdigits.inputs import picture_sets  # Pillow is slow to import

            labels = None if labels is None else arrays.as_labels(labels, len(values))
            values, places = picture_sets.decode(values, self.options)
            labels = None if labels is None else labels[places]
            ids = [ids[i] if ids else str(i + 1) for i in places]
            if options.deep_white and not options.pixel_range:  # they have been scaled already
                options = replace(options, pixel_range=(0, 255))
        elif images.kind != TABLE:
            count = None if labels is None else len(labels)
            values = conversion.images_first(values, count, self.options.pixels)
        if labels is not None:
            arrays.refuse_label_column(values, labels)
        pixels = conversion.to_images(values, options, emnist.is_transposed(images))
        self.options.checksums.append(arrays.checksum(pixels))
        self.options.pixels = options.pixels if options.resize else pixels[0].size
        converted = content._replace(values=pixels, labels=labels, ids=ids)
        return converted, np.array(places or range(len(pixels)))

    def _with_class_names(self, images: NamedArray, part: Labelled) -> Labelled:
        """Not if the training set or the model has numbers for classes."""
        classes = self.options.classes
        mapping = emnist.mapping_for(images, self.home[images].found)
        is_numbered = part.labels.dtype.kind != "U"
        if mapping and is_numbered and (classes is None or classes.dtype.kind == "U"):
            self.guard([mapping.path])
            return Labelled.checked(part.images, emnist.named(part.labels, mapping))
        return part

    def _unlabelled(self, images: NamedArray, labels: NamedArray | None, flag: str) -> InputError:
        if labels:
            return Unlabelled(f"{labels.name} names no picture in {images.name}; see {flag}")
        if images.kind == IDX:  # these always come in pairs
            return InputError(f"{images.name}: its labels file is missing or damaged; see {flag}")
        if images.kind == TABLE:
            return Unlabelled(
                f"{images.name}: its columns look like pixels with no label; give {flag} (or, if "
                "one is a label, --shape), or label such images with predict_digits.py"
            )
        others = [array for array in self.home if array.name != images.name]
        return Unlabelled(
            f"{images.name}: no labels for these images; give {flag}"
            + (", or put each class in a subfolder" if images.files else "")
            + (f"; there is also {pairing.listed(others)}" if others else "")
        )


def _pieces_of(chosen: list[NamedArray]) -> list[NamedArray]:
    return [piece for array in chosen for piece in array.pieces or [array]]


def _all_of_a_class(content: Content, label: str) -> Labelled:
    count = len(content.values)
    return Labelled(content.values, np.full(count, label)).coming_from({"index": np.arange(count)})


def _one_after_another(parts: list[Labelled], sources: list[NamedArray]) -> Labelled:
    keys = [key for key in parts[0].origin if all(key in part.origin for part in parts)]
    origin = {key: np.concatenate([part.origin[key] for part in parts]) for key in keys}
    starts = np.cumsum([0, *(part.origin["index"][-1] + 1 for part in parts[:-1])])
    origin["index"] += np.repeat(starts, [len(part.labels) for part in parts])
    images, labels = zip(*parts, strict=True)
    whole = Labelled.checked(_joined(list(images), sources), np.concatenate(labels))
    return whole.coming_from(origin)


def _stacked(parts: list[Content], pieces: list[NamedArray], options: Options) -> Content:
    if len(parts) == 1:
        return parts[0]
    values = [part.values for part in parts]
    if values[0].dtype != object:
        values = [conversion.images_first(some, None, options.pixels) for some in values]
    ids = [name for part in parts for name in part.ids or ()] if all(p.ids for p in parts) else None
    return parts[0]._replace(values=_joined(values, pieces), ids=ids)


def _joined(parts: list[np.ndarray], pieces: list[NamedArray]) -> np.ndarray:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError(f"the images differ in size; see --resize: {pairing.listed(pieces)}")
    arrays.check_size(sum(map(len, parts)), np.size(parts[0][0]))
    return np.concatenate(parts)
