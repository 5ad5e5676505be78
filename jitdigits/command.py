"""The pieces of a script's `main()`: its flags, loading the data, and the lines that it prints."""

import argparse
import atexit
import gc
import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jitdigits import datasets, results
from jitdigits.classifier import Classifier
from jitdigits.cnn import onnx_file
from jitdigits.datasets import Dataset
from jitdigits.errors import InputError, one_line_errors
from jitdigits.settings import Presets, declared, flag, preset
from jitdigits.storage.losslog import Epoch
from jitdigits.support.files import check_outputs, check_png
from jitdigits.support.flags import Parser, switch, typed, whole
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.training.metrics import evaluate

Model = TypeVar("Model", bound=Classifier)


def say(line: str) -> None:
    print(line, flush=True)


def parse(
    cls: type[Model], presets: Presets, description: str | None, argv: Sequence[str] | None
) -> tuple[argparse.Namespace, Model]:
    """The flags, and the model that they describe: a new one, or the one to --resume."""
    args = _parser(cls, presets, description).parse_args(argv)
    given = {name: value for name, value in vars(args).items() if name in declared(cls)}
    if args.load and (given.keys() - {"threads"} or args.preset or args.resume or args.save):
        raise InputError("--load trains nothing, so it takes no settings, --resume or --save")
    model = cls.load(args.resume) if args.resume else cls()
    if args.preset is not None:
        model.set_params(**cls().get_params() | preset(presets, args.preset, cls.method))
    model.set_params(**given)
    if args.check_gradients:
        return args, model

    if getattr(model, "patience", 0) and not args.validation:
        raise InputError("--patience needs images to judge by; add --validation, such as 5000")
    if args.onnx:
        onnx_file.require_onnx()
    check_png("--plot", args.plot)
    outputs = {"--json": args.json, "--plot": args.plot, "--onnx": args.onnx}
    outputs["--log"] = None if args.load else args.log
    check_outputs({"--save": args.save} | outputs, [args.data, args.test_data])
    check_outputs(outputs, [args.resume, args.load])
    return args, model


def load_data(args: argparse.Namespace, quietly: bool = False) -> Dataset:
    """`datasets.load` with the data flags. Meanwhile another thread imports Numba."""
    atexit.register(gc.freeze)  # or Python spends a tenth of a second tidying Numba's objects
    files = args.data, args.test_data, args.label_column
    limits = args.train_limit, args.test_limit, args.validation
    with ThreadPoolExecutor(1) as helper:
        helper.submit(_start_numba)  # if that fails, it fails again where a kernel is called
        return datasets.load(*files, *limits, say=(lambda _: None) if quietly else say)


def _start_numba() -> None:
    gc.disable()  # Numba's objects are many, and none is garbage, so spare the collector them
    try:
        importlib.import_module("jitdigits.kernels.cache").start_runtime()
    finally:
        gc.freeze()
        gc.enable()


def epoch_line(epoch: Epoch, with_accuracy: bool = False) -> str:
    line = "Epoch {epoch}, Loss: {loss:.6f} Time: {seconds:.6f}"
    if with_accuracy:
        line += " Training Accuracy: {training_accuracy:.2%}"
    if "validation_loss" in epoch:
        line += " Validation Loss: {validation_loss:.6f} Accuracy: {validation_accuracy:.2%}"
    return line.format(**epoch)


def save(model: Classifier, args: argparse.Namespace) -> None:
    if args.save:
        model.save(args.save)


def score_saved(model: Any, args: argparse.Namespace) -> None:
    """All of --load."""
    if not isinstance(model, Classifier):
        raise InputError(f"--load {args.load}: this is no classifier; give it to predict_digits.py")
    if args.onnx and not hasattr(model, "to_onnx"):
        raise InputError(f"--onnx exports networks, and {args.load} holds a {model.method} model")
    model.set_params(threads=vars(args).get("threads"))
    files = args.data, args.test_data, args.label_column
    data = datasets.for_scoring(model.was_trained_on, *files, args.test_limit)
    with Stopwatch(announce=True) as watch:
        say(f"Testing {type(model).__name__}...")
        report, _ = evaluate(model, data, 0.0, watch)
    results.show(model, data, report, args)


@one_line_errors()
def run(
    cls: type[Classifier], presets: Presets, description: str | None, argv: Sequence[str] | None
) -> None:
    """A whole `main()`, for a method that learns in one go and has nothing of its own to print."""
    args, model = parse(cls, presets, description, argv)
    if args.load:
        return score_saved(cls.load(args.load), args)
    data = load_data(args)
    with Stopwatch(announce=True) as watch:
        say(f"Training {cls.__name__}...")
        model.fit(*data.train)
        train_seconds = watch.seconds
        say(f"Training Time: {train_seconds:.6f}")
        save(model, args)
        say(f"Testing {cls.__name__}...")
        report, _ = evaluate(model, data, train_seconds, watch)
    results.show(model, data, report, args)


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


def _parser(cls: type[Classifier], presets: Presets, description: str | None) -> Parser:
    parser = Parser(description)
    add = parser.add_argument_group("settings").add_argument
    add(
        "--preset",
        metavar="|".join(presets),
        help="named settings, which other flags override (default: classic)",
    )
    for name, (default, check, text, _) in declared(cls).items():
        kind: dict[str, Any] = {"type": typed(check)}
        if check is switch:
            kind = {"action": argparse.BooleanOptionalAction}
        text = text if default is None else f"{text} (default: {default})"
        add(flag(name), default=argparse.SUPPRESS, help=text, **kind)
    add_data_flags(parser)

    add = parser.add_argument_group("files and results").add_argument
    add("--save", metavar="FILE", help="write the model (.npz)")
    add("--json", metavar="FILE", help="write the settings, results and times")
    add("--load", metavar="FILE", help="score a saved model on --data, and train nothing")
    add("--report", action="store_true", help="print each class's precision, recall and F1")
    add("--plot", metavar="FILE.png", help="draw the curves, confusion matrix and worst mistakes")
    parser.set_defaults(onnx=None, log=None, resume=None, check_gradients=False)
    if hasattr(cls, "train"):  # a network
        add("--onnx", metavar="FILE", help="export the network (needs the onnx package)")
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
        parser.add_argument(
            "--check-gradients",
            action="store_true",
            help="only compare one step of a small network with central differences",
        )
    return parser
