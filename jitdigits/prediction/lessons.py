"""All of --teach."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from jitdigits import datasets, methods
from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs import pictures
from jitdigits.photo import corrections, reader, views
from jitdigits.photo.finder.network import Finder
from jitdigits.support.files import is_same_file, keep
from jitdigits.support.outputs import check_outputs
from jitdigits.support.threads import progress


def teach(args: argparse.Namespace, scratch: ExitStack) -> None:
    from jitdigits.photo.finder import teaching  # and so Matplotlib, for its fonts

    with prefix_errors(args.teach):
        rows = corrections.read(Path(args.teach), scratch)
    inputs = [args.teach, *(path for row in rows for path in (row.path, *row.path.parents))]
    check_outputs({"--save": args.save}, inputs)
    finder = reader.default_finder() if args.model is None else methods.load_model(args.model)
    if not isinstance(finder, Finder):
        raise InputError(f"--model {args.model}: --teach goes on only from a file that it wrote")

    lessons = []
    for path, number_of_page, label in progress(rows, "Reading"):
        try:
            picture = pictures.page(path, number_of_page, reader.LONGEST).picture
            with prefix_errors(path):
                lessons.append(teaching.lesson(views.best(picture, finder).grey, label, finder))
        except InputError as error:
            notify(f"passed over {error}")
    if not lessons:
        raise InputError(f"{args.teach}: none of its pictures can be taught")
    taught = teaching.teach(finder, lessons, *datasets.load().train)
    if is_same_file(args.model, args.save):  # a lesson may do harm
        keep(args.save)
    taught.save(args.save)
    print(f"Learnt from {len(lessons)} of {len(rows)} pictures. Use --model {args.save}")
