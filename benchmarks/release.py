"""Each script beside the same script in another checkout, such as the last release."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.timing import ROOT, script
from jitdigits.datasets import Dataset
from jitdigits.support.files import Json

COMMANDS = [
    *("mlp", "mlp --threads 1", "mlp --batch 64", "mlp --dropout 0.2", "mlp --hidden 1024"),
    *("mlp --preset fast", "mlp --preset directions", "mlp --hidden 256-128", "mlp --hidden 16"),
    *("mlp --momentum 0.9 --lr 0.001 --epochs 3", "mlp --decay 0.0001 --epochs 3"),
    *(
        "mlp --optimizer adam --lr 0.0002 --epochs 1",
        "ann --epochs 10",
        "cnn --epochs 2",
        "knn",
        "svm",
    ),
]


def _figures(report: Json) -> dict[str, float]:
    epochs = sum(epoch["seconds"] for epoch in report.get("epochs", []))
    return {
        "training, s": report["train_seconds"],
        "testing, s": report["test_seconds"],
        "the process less its training, s": report["process_seconds"]
        - (epochs or report["train_seconds"]),
        "peak memory, MB": report["peak_mb"],
    }


def run(data: Dataset, args: argparse.Namespace) -> None:
    for command in COMMANDS:
        method, *flags = command.split() + ["--data", args.data]
        with tempfile.TemporaryDirectory() as cache:

            def both() -> list[Json]:
                return [
                    script(method, *flags, folder=folder, NUMBA_CACHE_DIR=cache)  # noqa: B023
                    for folder in (ROOT, Path(args.against).resolve())
                ]

            rows = {"first compilation, s": [report["compile_seconds"] for report in both()]}
            rounds = [list(map(_figures, both())) for _ in range(args.repeats)]
        for name in rounds[0][0]:
            rows[name] = [statistics.median(r[side][name] for r in rounds) for side in (0, 1)]
        print(f"{command:38} {'here':>9} {'there':>9}")
        for name, (here, there) in rows.items():
            print(f"  {name:36} {here:9.3f} {there:9.3f} {here / there:9.2f}x", flush=True)
