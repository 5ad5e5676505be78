"""The command line of a method's script, made from the settings of its class."""

import argparse
import io
import sys
from typing import Any, NoReturn

from jitdigits import datasets
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError
from jitdigits.network import Network
from jitdigits.settings import Check, declared, flag, from_text, switch, whole

Presets = dict[str, dict[str, Any]]


class Parser(argparse.ArgumentParser):
    """No abbreviations, and errors of one line."""

    def __init__(self, description: str | None) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of some label
            sys.stdout.reconfigure(errors="backslashreplace")
        super().__init__(
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        print(f"error: {message} (see --help)", file=sys.stderr)
        sys.exit(2)


def typed(check: Check) -> Check:
    """A setting's check as an argparse type."""

    def convert(text: str) -> Any:
        try:
            return check(from_text(text))
        except InputError as error:
            raise argparse.ArgumentTypeError(f"{error}; got {text!r}") from None

    return convert


def add_data_flags(parser: Parser) -> None:
    add = parser.add_argument_group("data").add_argument
    add(
        "--data",
        default="mnist",
        metavar="NAME_OR_PATH",
        help="mnist (default), fashion, kmnist, or your own file or folder",
    )
    add("--test-data", metavar="PATH", help="test images, if --data has none or you want others")
    add(
        "--label-column",
        metavar="COLUMN",
        help="in a CSV: its name, its number from 1, first or last",
    )
    add("--train-limit", type=typed(whole(1)), metavar="N", help="use the first N training images")
    add("--test-limit", type=typed(whole(1)), metavar="N", help="use the first N test images")
    add(
        "--validation",
        type=typed(whole(0)),
        default=0,
        metavar="N",
        help="hold out the last N training images",
    )


def load_data(args: argparse.Namespace, **more: Any) -> datasets.Dataset:
    flags = (
        args.data,
        args.test_data,
        args.label_column,
        args.train_limit,
        args.test_limit,
        args.validation,
    )
    return datasets.load(*flags, **more)


def preset(presets: Presets, name: str, method: str) -> dict[str, Any]:
    if name not in presets:
        raise InputError(f"--preset: {method} has no preset {name!r}; it has {', '.join(presets)}")
    return presets[name]


def method_parser(cls: type[Classifier], presets: Presets, description: str | None) -> Parser:
    parser = Parser(description)
    add = parser.add_argument_group("settings").add_argument
    add(
        "--preset",
        metavar="|".join(presets),
        help="named settings, which other flags override (default: classic)",
    )
    for name, (default, check, text) in declared(cls).items():
        kind: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction}
            if check is switch
            else {"type": typed(check)}
        )
        add(
            flag(name),
            default=argparse.SUPPRESS,
            help=text if default is None else f"{text} (default: {default})",
            **kind,
        )
    add_data_flags(parser)

    add = parser.add_argument_group("files").add_argument
    add("--save", metavar="FILE", help="write the model (.npz)")
    add("--json", metavar="FILE", help="write the settings, results and times")
    parser.set_defaults(log=None, resume=None)
    if issubclass(cls, Network):
        add(
            "--log",
            default="training_loss.txt",
            metavar="FILE",
            help="the loss log (default: %(default)s)",
        )
        add(
            "--resume",
            metavar="FILE",
            help="go on from a saved model, with its settings, up to --epochs",
        )
    return parser
