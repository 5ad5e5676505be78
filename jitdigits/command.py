"""The pieces of a script's `main()`: its flags, loading the data, and the lines that it prints."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from jitdigits import data_flags, datasets, results
from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import InputError, notify, one_line_errors
from jitdigits.features import refuse_features
from jitdigits.jit import edits
from jitdigits.jit.compiler import cache
from jitdigits.metrics import evaluate
from jitdigits.network.base import Examples, Network
from jitdigits.network.options import DISTORTIONS
from jitdigits.settings import Presets, Settings, declared, flag, preset
from jitdigits.storage.losslog import USUAL_LOG
from jitdigits.support import files
from jitdigits.support.flags import Parser, switch, typed
from jitdigits.support.outputs import Outputs, check_outputs, protect
from jitdigits.support.stopwatch import Stopwatch

Model = TypeVar("Model", bound=Classifier)

COMMON_FLAGS = {
    *("--preset", "--data", "--save", "--load", "--plot", "--report"),
    *("--epochs", "--lr", "--hidden", "--layers", "--batch", "--k", "--kernel", "--C"),
}
METAVARS: dict[type, str] = {int: "N", float: "X"}
NOT_OF_A_PRESET = "seed", "threads", "engine"
NEED_A_TEST_SET = "report", "predictions", "plot"
OUTPUT_FLAGS = "save", "json", "plot", "onnx", "log", "preview", "predictions"


def say(line: str) -> None:
    print(line, flush=True)


def parse(
    cls: type[Model], presets: Presets, description: str | None, argv: Sequence[str] | None
) -> tuple[argparse.Namespace, Model]:
    """The flags, and the model that they describe: a new one, or the one to --resume."""
    parser = _parser(cls, presets, description)
    args = parser.parse_args(words := parser.words(argv), argparse.Namespace(words=words))
    given = {name: value for name, value in vars(args).items() if name in declared(cls)}
    earlier = args.resume or args.start_from
    if args.load and (given.keys() - {"threads"} or args.preset or earlier or args.save):
        raise InputError(
            "--load trains nothing, so it takes no settings, --resume, --start-from or --save"
        )
    if args.resume and args.start_from:
        raise InputError("--resume goes on with a run, and --start-from begins one; give only one")
    args.earlier = earlier and cls.load(earlier)
    model = args.earlier or cls()
    if args.start_from:
        model = cls().set_params(**model.get_params()).set_params(patience=0)
    if args.preset is not None:
        _apply_preset(model, presets, args.preset, given, is_resumed=bool(args.resume))
    model.set_params(**given)
    args.settings = model.get_params()
    args.script = os.path.basename(
        getattr(sys.modules.get(cls.__module__), "__file__", cls.__name__)
    )
    if args.check_gradients:
        return args, model

    if getattr(model, "patience", 0) and not args.validation:
        raise InputError("--patience needs images to judge by; add --validation, such as 5000")
    if args.onnx:
        from jitdigits.network import onnx_file

        refuse_features(model.get_params(), "--onnx")
        onnx_file.require_onnx()
    check_outputs(outputs(args), [args.start_from])
    protect({**outputs(args), "--save": None}, [args.resume, args.load])
    return args, model


def _apply_preset(
    model: Classifier, presets: Presets, name: str, given: Settings, is_resumed: bool
) -> None:
    """What a preset leaves out has its default, but for the seed and the way of computing."""
    wanted = type(model)().get_params() | preset(presets, name, model.method)
    wanted = {key: wanted[key] for key in wanted if key not in {*NOT_OF_A_PRESET, *given}}
    changed = [key for key in wanted if wanted[key] != getattr(model, key)]
    if is_resumed and changed:
        changes = [f"{flag(key)} from {getattr(model, key)} to {wanted[key]}" for key in changed]
        notify(f"--preset {name} changes {', '.join(changes)}")
    model.set_params(**wanted)


def outputs(args: argparse.Namespace) -> Outputs:
    """The files that a run writes."""
    written = {flag(name): vars(args).get(name) for name in OUTPUT_FLAGS}
    return written | ({"--log": None} if vars(args).get("load") else {})


def load_data(
    args: argparse.Namespace, quietly: bool = False, more_outputs: Outputs | None = None
) -> Dataset:
    """`datasets.load` with the data flags. Meanwhile another thread starts Numba."""
    gc.freeze()  # Numba's objects are many, and none is garbage, so spare the collector them
    atexit.register(gc.freeze)
    guard = partial(protect, {**outputs(args), **(more_outputs or {})})
    limits = {"train_limit": args.train_limit, "validation": args.validation}
    limits["hold_out"] = vars(args).get("hold_out", True)
    with ThreadPoolExecutor(1) as helper:
        helper.submit(cache.start_runtime)  # if that fails, it fails again where a kernel is called
        flags: Settings = data_flags.given(args) | limits | ({} if quietly else {"say": say})
        data = datasets.load(**flags, guard=guard, model=vars(args).get("earlier"))
        results.show_data(data, args.preview, vars(args).get("settings", {}))
    for name in NEED_A_TEST_SET:
        if vars(args).get(name) and not len(data.test.labels):
            raise InputError(f"--{name} needs test images; give --test-data, or hold some out")
    return data


def begin(model: Network, data: Dataset, args: argparse.Namespace) -> Examples:
    """Give the network its first weights, or check that it can --resume."""
    if args.save and not files.is_stream(args.save):
        from jitdigits import checkpoints

        checkpoints.choose_name(model, args)
    if args.resume:
        from jitdigits.network import going_on

        examples = going_on.resume(model, *data.train)
    else:
        examples = model._initialise(*data.train, args.start_from)
    model.reading_ = data.train.reading
    return examples


def save_checkpoint(model: Network, args: argparse.Namespace) -> None:
    if args.checkpoint:
        from jitdigits import checkpoints

        checkpoints.save_unfinished(model, args)


def test(
    model: Classifier, data: Dataset, args: argparse.Namespace, watch: Stopwatch, name: str
) -> None:
    """The end of training: save the model, score it on the test set, and show the results."""
    train_seconds = 0.0 if args.load else watch.seconds
    if args.save:
        from jitdigits import checkpoints

        checkpoints.save_finished(model, args)
    if not args.load and not isinstance(model, Network):
        say(f"Training Time: {train_seconds:.6f}")
    say(f"Testing {name}..." if len(data.test.labels) else "There is no test set to score on.")
    report, _ = evaluate(model, data, train_seconds, watch)
    edits.notice_unused()
    results.show(model, data, report, args)


def without_training(model: Classifier, args: argparse.Namespace) -> None:
    """All of --check-gradients, or of --load."""
    from jitdigits import methods
    from jitdigits.network import gradient_check

    if args.check_gradients and not args.load and isinstance(model, Network):
        gradient_check.check(model)
        return edits.notice_unused()
    model = methods.load_model(args.load, type(model))
    if not isinstance(model, Classifier):
        raise InputError(f"--load {args.load}: this is no classifier; give it to predict_digits.py")
    if args.onnx and not isinstance(model, Network):
        raise InputError(f"--onnx exports networks, and {args.load} holds a {model.method} model")
    if args.onnx:
        refuse_features(model.settings_, "--onnx")
    model.set_params(threads=vars(args).get("threads"))
    guard = partial(protect, outputs(args))
    data = datasets.for_scoring(model, **data_flags.given(args), guard=guard)
    results.show_data(data, args.preview, model.settings_)
    with Stopwatch(announce=True) as watch:
        test(model, data, args, watch, type(model).__name__)


@one_line_errors()
def run(
    cls: type[Classifier], presets: Presets, description: str | None, argv: Sequence[str] | None
) -> None:
    """A whole `main()`, for a method that learns in one go."""
    args, model = parse(cls, presets, description, argv)
    if args.load:
        return without_training(model, args)
    data = load_data(args)
    with Stopwatch(announce=True) as watch:
        say(f"Training {cls.__name__}...")
        model.fit(*data.train).reading_ = data.train.reading
        test(model, data, args, watch, cls.__name__)


def _parser(cls: type[Classifier], presets: Presets, description: str | None) -> Parser:
    parser = Parser(description, COMMON_FLAGS)
    add = parser.section("more settings")
    text = "a named set of settings, which other flags override (default: classic)"
    add("--preset", metavar="|".join(presets), help=text)
    for name, (default, check, text, _) in declared(cls).items():
        kind: dict[str, object] = {"type": typed(check), "metavar": METAVARS.get(type(default))}
        if check is switch:
            kind = {"action": argparse.BooleanOptionalAction}
        text = text if default is None else f"{text} (default: {default})"
        section = parser.section("augmentation") if name in DISTORTIONS else add
        section(flag(name), default=argparse.SUPPRESS, help=text, **kind)
    data_flags.add(parser)
    text = "with no test set: train on every image, and do not hold a fifth out to test on"
    parser.section("data")("--no-hold-out", dest="hold_out", action="store_false", help=text)

    add = parser.section("files and results")
    add("--save", metavar="FILE", help="write the model (.npz)")
    add("--json", metavar="FILE", help="write the settings, results and times")
    add("--load", metavar="FILE", help="score a saved model on --data, and train nothing")
    add("--report", action="store_true", help="print each class's precision, recall and F1")
    add("--predictions", metavar="FILE.csv", help="write each test image's label and scores")
    add("--plot", metavar="FILE.png", help="draw the curves, confusion matrix and worst mistakes")
    parser.set_defaults(checkpoint=None, keeps_earlier=False, earlier=None)
    parser.set_defaults(onnx=None, log=None, resume=None, start_from=None, check_gradients=False)
    if issubclass(cls, Network):
        add("--onnx", metavar="FILE", help="export the network (needs the onnx package)")
        add("--log", default=USUAL_LOG, metavar="FILE", help="the loss log (default: %(default)s)")
        add("--resume", metavar="FILE", help="go on from a saved model's settings, up to --epochs")
        add("--start-from", metavar="FILE", help="begin a new run from a saved network (fine-tune)")
        text = "train nothing, but check backpropagation against central differences"
        add("--check-gradients", action="store_true", help=text)
    return parser
