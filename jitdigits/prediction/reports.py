"""Printing the answers, and writing them to the files that the flags name."""

import argparse
import os
import sys
from pathlib import Path

from jitdigits import methods
from jitdigits.errors import InputError, notify, one_line, prefix_errors
from jitdigits.photo.reading import Reading
from jitdigits.prediction import review, sheets
from jitdigits.prediction.answers import for_files, outputs
from jitdigits.support import text
from jitdigits.support.files import Json, is_precious, write_json
from jitdigits.support.outputs import check_outputs

JSON_FORMAT = 1
MOST_PLOTTED = 24
COLUMNS = "Each line: file, text, confidence of its least certain digit."


def predict(args: argparse.Namespace) -> bool:
    """Returns whether every file could be read."""
    check_outputs(outputs(args), [*args.files, args.model])
    if args.plot and Path(args.plot).suffix == Path(args.files[0]).suffix:
        _refuse_first_picture(args.plot)
    model = None if args.model is None else methods.load_model(args.model)

    count = 0  # of images in data sets, whose --out is a submission for a site to read
    entries: list[Json] = []
    plotted: list[tuple[str, Reading]] = []
    labels: list[tuple[object, str]] = []  # for --out
    tables: list[sheets.Table] = []
    reviewed: list[Json] = []
    heading, named = "ImageId", set()
    for answer in for_files(args.files, model, args):
        name, entry, reading, ids, id_name, _ = answer
        entries.append(entry)
        if args.table:
            tables.append(sheets.table_of(entry, reading))
        if args.review:
            reviewed.append(review.scan_of(answer))
        if "error" in entry:
            continue
        if entry["model"] not in named:  # on stderr, so that stdout has a line for each file alone
            named.add(entry["model"])
            print(f"Read by {one_line(entry['model'])}. {COLUMNS}", file=sys.stderr, flush=True)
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
        confidence = f"{entry['confidence']:.3f}"
        print(one_line(name), one_line(shown), confidence, sep="\t", flush=True)

    failures = sum("error" in entry for entry in entries)
    if args.json and (failures < len(entries) or not os.path.isfile(args.json)):
        write_json(args.json, {"format": JSON_FORMAT, "files": entries})
    if args.out and labels:
        text.write_csv(args.out, [(heading, "Label"), *labels], for_excel=not count)
    if args.table and failures < len(entries):
        sheets.write(args.table, tables)
    if args.review and (failures < len(entries) or not os.path.isfile(args.review)):
        review.write(args.review, reviewed)
    if args.plot:
        _plot(args.plot, plotted, len(entries))
    return not failures


def convert_checked(args: argparse.Namespace) -> None:
    check_outputs({"--table": args.table}, [args.checked])
    with prefix_errors(args.checked):
        tables = sheets.read_checked(Path(args.checked))
    sheets.write(args.table, tables)
    print(f"Wrote {len(tables)} rows to {args.table}")


def _refuse_first_picture(plot: str) -> None:
    """The shell turns `--plot *.png` into a plot that has the first picture's name."""
    if is_precious(plot):
        raise InputError(f"--plot {plot}: this may be a picture to read; choose another name")


def _plot(path: str, plotted: list[tuple[str, Reading]], files: int) -> None:
    from jitdigits import plots  # Matplotlib is slow to import

    if len(plotted) < files:
        notify(
            f"--plot shows {len(plotted)} of {files} files: pictures only, {MOST_PLOTTED} at most"
        )
    if plotted:
        plots.save(plots.readings(plotted), path)
