"""What `main()` of every method does: read the flags, load, train, test, and report."""

import argparse
import atexit
import contextlib
import gc
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitdigits import arrays, losslog, options
from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import notify, one_line_errors
from jitdigits.files import check_outputs, write_json
from jitdigits.network import Network
from jitdigits.settings import declared
from jitdigits.stopwatch import Stopwatch, announcing_compilation

JSON_FORMAT = 1


def say(line: str) -> None:
    print(line, flush=True)


def run(
    cls: type[Classifier],
    presets: options.Presets,
    description: str | None,
    argv: Sequence[str] | None,
) -> None:
    args = options.method_parser(cls, presets, description).parse_args(argv)
    atexit.register(gc.freeze)  # or Python spends a tenth of a second tidying Numba's objects
    with one_line_errors(), announcing_compilation():
        model = cls.load(args.resume) if args.resume else cls()
        if args.preset is not None:
            model.set_params(
                **cls().get_params() | options.preset(presets, args.preset, cls.method)
            )
        model.set_params(
            **{name: value for name, value in vars(args).items() if name in declared(cls)}
        )
        inputs = [args.data, args.test_data]
        check_outputs({"--save": args.save, "--json": args.json, "--log": args.log}, inputs)
        check_outputs({"--json": args.json, "--log": args.log}, [args.resume])
        data = options.load_data(args, say=say)

        with Stopwatch() as watch:
            if isinstance(model, Network):
                train_seconds = _train_network(model, data, args, watch)
            else:
                say(f"Training {cls.__name__}...")
                model.fit(*data.train)
                train_seconds = watch.seconds
                say(f"Training Time: {train_seconds:.6f}")
                if args.save:
                    model.save(args.save)
            say(f"Testing {'neural network' if isinstance(model, Network) else cls.__name__}...")
            report, _ = evaluate(model, data, train_seconds, watch)

        if "support_vectors" in report:
            say(f"Support Vectors: {report['support_vectors']}")
        if data.validation:
            say(f"Validation Accuracy: {report['validation_accuracy']:.2%}")
        say(f"Test Accuracy: {report['accuracy']:.2%}")
        if args.json:
            write_json(args.json, report)


def _train_network(
    model: Network, data: Dataset, args: argparse.Namespace, watch: Stopwatch
) -> float:
    say("Initializing neural network...")
    training = model._training(*data.train, data.validation, resume=bool(args.resume))
    next(training)  # every check is behind us: only now is the old log given up
    say("Training neural network...")
    done_before = len(model.history_)
    with open(args.log, "w", buffering=1, encoding="ascii") as log, contextlib.closing(training):
        log.writelines(map(losslog.line, model.history_))
        for epoch in filter(None, training):
            if args.save:
                model.save(args.save)
            log.write(losslog.line(epoch))
            line = "Epoch {epoch}, Loss: {loss:.6f} Time: {seconds:.6f}"
            if data.validation:
                line += (
                    " Validation Loss: {validation_loss:.6f} Accuracy: {validation_accuracy:.2%}"
                )
            say(line.format(**epoch))
    if args.save and len(model.history_) == done_before:
        model.save(args.save)
    return watch.seconds


def evaluate(
    model: Classifier, data: Dataset, train_seconds: float, watch: Stopwatch
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Test a trained model. Returns the --json report, and which images it got right."""
    start = watch.seconds
    predicted = model.predict(data.test.images)
    test_seconds = watch.seconds - start
    correct = {"test": model._correct(predicted, data.test.labels)}
    confusion = arrays.confusion(model.classes_, data.test.labels, predicted)
    _warn_if_useless(model, confusion)
    report = {
        "format": JSON_FORMAT,
        "method": model.method,
        "settings": model.settings_,
        "classes": model.classes_.tolist(),
        "accuracy": float(correct["test"].mean()),
        "confusion": confusion.tolist(),
    }
    if held := data.validation:
        correct["validation"] = model._correct(model.predict(held.images), held.labels)
        report["validation_accuracy"] = float(correct["validation"].mean())
    report["train_seconds"], report["test_seconds"] = train_seconds, test_seconds
    return report | {"compile_seconds": watch.compile_seconds} | model._facts(), correct


def _warn_if_useless(model: Classifier, confusion: np.ndarray) -> None:
    true, predicted, count = confusion.sum(axis=1), confusion.sum(axis=0), confusion.sum()
    if np.count_nonzero(true) < 2 or count < 10:
        return
    advice = {"svm": "try --gamma scale", "knn": "try a smaller --k"}.get(
        model.method, "try another --lr or more --epochs"
    )
    chance = float(true @ predicted) / count**2  # of guesses that ignore the image
    if np.count_nonzero(predicted) == 1:
        notify(
            f"the model predicts one class for every test image, which is chance level; {advice}"
        )
    elif confusion.trace() / count < chance + 0.02 + 2 * np.sqrt(chance * (1 - chance) / count):
        notify(f"the accuracy is at chance level; check the labels, or {advice}")
