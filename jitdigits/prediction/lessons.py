"""All of --teach."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from jitdigits import methods
from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs import pictures
from jitdigits.photo import corrections, reader, views
from jitdigits.photo.finder import teaching
from jitdigits.photo.finder.network import Finder
from jitdigits.support.files import is_same_file, keep
from jitdigits.support.outputs import check_outputs
from jitdigits.support.threads import progress


def teach(args: argparse.Namespace, scratch: ExitStack) -> None:
    with prefix_errors(args.teach):
        rows = corrections.read(Path(args.teach), scratch)
    inputs = [args.teach, *(path for row in rows for path in (row.path, *row.path.parents))]
    check_outputs({"--save": args.save}, inputs)
    finder = methods.load_model(args.model or reader.FINDER_FILE)
    if not isinstance(finder, Finder):
        raise InputError(f"--model {args.model}: --teach goes on only from a file that it wrote")

    examples, learnt = finder.examples, 0
    for path, number_of_page, label in progress(rows, "Reading"):
        try:
            picture = pictures.page(path, number_of_page, reader.LONGEST).picture
            with prefix_errors(path):
                seen = views.best(picture, finder).candidates
                examples, misread = teaching.learn(seen, label, examples)
        except InputError as error:
            notify(f"passed over {error}")
            continue
        learnt += 1
        if misread:
            notify(f"{path}: {misread} digit(s) are still not read as its label has them")
    if not learnt:
        raise InputError(f"{args.teach}: none of its pictures can be taught")
    if is_same_file(args.model, args.save):  # a lesson may do harm
        keep(args.save)
    finder.examples = examples
    finder.save(args.save)
    print(f"Learnt from {learnt} of {len(rows)} pictures. Use --model {args.save}")
