"""All of --teach."""

import argparse
from pathlib import Path

from jitdigits import datasets, methods
from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import pictures
from jitdigits.photo import corrections, reader, shades
from jitdigits.photo.finder.network import Finder
from jitdigits.support.files import check_outputs
from jitdigits.support.threads import progress


def teach(args: argparse.Namespace) -> None:
    from jitdigits.photo.finder import teaching  # and so Matplotlib, for its fonts

    with blaming(args.teach):
        rows = corrections.read(Path(args.teach))
    check_outputs({"--save": args.save}, [args.teach, *(row.path for row in rows)])
    finder = reader.default_finder() if args.model is None else methods.load_model(args.model)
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
