"""The flags that say which data to read, and how. docs/data.md explains them."""

import argparse
from collections.abc import Callable

from jitdigits.inputs.options import READING, side
from jitdigits.settings import Settings
from jitdigits.support.flags import Parser, number, typed, whole

FILES = "data", "test_data", "labels", "test_labels"


def add(parser: Parser) -> None:
    count, paths = {"type": typed(whole(1)), "metavar": "N"}, {"nargs": "+", "metavar": "PATH"}
    flag = parser.section("data")
    text = "mnist (default), fashion, kmnist, or your own files, folders or archives"
    flag("--data", default="mnist", nargs="+", metavar="NAME_OR_PATH", help=text)
    flag("--test-data", **paths, help="test images, if --data has none or you want others")
    flag("--train-limit", **count, help="use the first N training images")
    flag("--test-limit", **count, help="use the first N test images")
    text = "hold out the last N training images"
    flag("--validation", type=typed(whole(0)), default=0, metavar="N", help=text)
    flag("--preview", metavar="FILE.png", help="draw some images of each class, as they were read")

    flag = parser.section("reading your own data")
    flag("--labels", **paths, help="a vector of labels, or a table of file names and labels")
    flag("--test-labels", **paths, help="the same for the test images")
    add_reading(flag)


def add_reading(flag: Callable[..., object]) -> None:
    on_or_off = argparse.BooleanOptionalAction
    text = "the label's column (a name, a number from 1, first or last), or its part of a name"
    flag("--label-column", metavar="COLUMN", help=text)
    text = "the values of black and white, unless they are 0..255, 0..16, 0..1 or -1..1"
    flag("--pixel-range", nargs=2, type=typed(number()), metavar=("LOW", "HIGH"), help=text)
    flag("--transpose", action=on_or_off, help="the pixels are stored column by column")
    flag("--invert", action=on_or_off, help="swap black and white")
    flag("--resize", type=typed(side), metavar="N", help="scale every image to N x N")
    flag("--shape", metavar="HxW", help="of the image in each row, column or tile")


def reading(args: argparse.Namespace) -> Settings:
    return {name: getattr(args, name) for name in READING}


def given(args: argparse.Namespace) -> Settings:
    """The arguments that `datasets.load` and `datasets.for_scoring` share."""
    return {name: getattr(args, name) for name in (*FILES, "test_limit")} | reading(args)
