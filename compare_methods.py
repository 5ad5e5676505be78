"""Compare the methods with their published figures, or sweep over settings and seeds.

    python compare_methods.py                  # the whole published table, in a few minutes
    python compare_methods.py --quick          # a first look
    python compare_methods.py --methods mlp cnn:fast knn --seeds 3
    python compare_methods.py --methods mlp --grid lr=0.01,0.03 hidden=128,256-128 --jobs 2
    python compare_methods.py --recipe linear mlp hidden=none --recipe upright knn deskew=true
    python compare_methods.py --methods mlp knn svm --grid train_limit=100,1000,10000

Each finished run is kept under --out, so the same command goes on where it was stopped.
"""

import argparse
import contextlib
import math
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from jitdigits import command, data_flags
from jitdigits.datasets import Dataset
from jitdigits.errors import InputError, notify, one_line_errors, prefix_errors
from jitdigits.methods import METHODS, class_of, presets_of
from jitdigits.settings import Settings, checked, declared, preset
from jitdigits.splits import hold_out_last
from jitdigits.support.flags import Parser, from_text, optional, typed, whole
from jitdigits.support.outputs import check_outputs
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.support.threads import core_count, default_threads
from jitdigits.sweep import report, workers
from jitdigits.sweep.report import OUTPUTS
from jitdigits.sweep.runs import Run
from jitdigits.sweep.store import Store
from jitdigits.sweep.table import Row

# Test accuracies from djbyrne/mlp.c (the MLP) and jincheng9/MNIST_digit_recognition (the rest).
PUBLISHED_MLP, ITS_IMAGES = 0.9586, (20_000, 5_000)
PUBLISHED_BY_EPOCH = {"ann": {1: 0.8717, 20: 0.9619, 100: 0.9794}, "cnn": {1: 0.8817, 100: 0.9885}}
PUBLISHED_KNN = 0.9705
PUBLISHED_BY_KERNEL = {"linear": 0.9398, "poly": 0.9808, "rbf": 0.9446}

QUICK_IMAGES, QUICK_EPOCHS = (10_000, 2_000), 5
COMMON_FLAGS = "--methods", "--grid", "--seeds", "--quick", "--data"
SIZE = "train_limit"  # which a grid may vary, though it is no setting
MAX_RUNS = 10_000


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _runs(method: str, settings: Settings, args: argparse.Namespace, **more: tuple) -> list[Run]:
    cls = class_of(method)
    seeds = range(args.seed, args.seed + (args.seeds if cls.uses_seed else 1))
    return [Run(cls, cls(**settings, seed=seed).checked_settings(), **more) for seed in seeds]


def classic_rows(args: argparse.Namespace) -> list[Row]:
    """Every classic method. The published figures stand beside ours only on the same data."""
    changes = (args.test_data, args.train_limit, args.test_limit, args.validation)
    as_published = args.data in ("mnist", ["mnist"]) and not any(changes)
    rows = []

    def add(name: str, runs: list[Run], published: float | None = None, stop: int = -1) -> None:
        rows.append(Row(name, name, runs, stop, published if as_published else None))

    if as_published:
        name = "mlp, {:,} / {:,} images".format(*ITS_IMAGES)
        add(name, _runs("mlp", {}, args, limits=ITS_IMAGES), PUBLISHED_MLP)
    add("mlp", _runs("mlp", {}, args))
    for method, figures in PUBLISHED_BY_EPOCH.items():
        *stops, last = [QUICK_EPOCHS] if args.quick else figures
        runs = _runs(method, {"epochs": last}, args, stops=tuple(stops))  # one run for all its rows
        for stop, epochs in enumerate([*stops, last]):
            add(f"{method}, {epochs} epoch{'s' * (epochs > 1)}", runs, figures.get(epochs), stop)
    add("knn", _runs("knn", {}, args), PUBLISHED_KNN)
    for kernel, published in PUBLISHED_BY_KERNEL.items():
        add(f"svm, {kernel}", _runs("svm", {"kernel": kernel}, args), published)
    return rows


def sweep_rows(args: argparse.Namespace) -> list[Row]:
    """Each of --methods and each --recipe, with each combination of the --grid settings it has."""
    grid = _grid(args.grid or [])
    rows: list[Row] = []
    unused = set(grid) - {SIZE}
    for family, (method, base) in _recipes(args).items():
        cls = class_of(method)
        if args.quick and "epochs" in declared(cls):
            epochs = min(QUICK_EPOCHS, cls(**base).get_params()["epochs"])
            base = base | {"epochs": epochs}
        own = {name: words for name, words in grid.items() if name in {*declared(cls), SIZE}}
        unused -= set(own)
        if (len(rows) + math.prod(map(len, own.values()))) * args.seeds > MAX_RUNS:
            raise InputError(
                f"the sweep is over the limit of {MAX_RUNS:,} runs; use a smaller --grid"
            )
        for words in product(*own.values()):
            chosen = dict(zip(own, words, strict=True))
            with prefix_errors(f"--grid, for {family}" if chosen else family):
                settings = base | {k: from_text(v) for k, v in chosen.items()}
                size = checked(SIZE, optional(whole(1)), settings.pop(SIZE, None))
                runs = _runs(method, settings, args, limits=(size, None))
            name = " ".join([family, *(f"{k}={v}" for k, v in chosen.items())])
            rows.append(Row(name, family, runs))
    if unused:
        raise InputError(
            f"--grid: no chosen method has a setting {min(unused)!r}; see its script's --help"
        )
    return rows


def _recipes(args: argparse.Namespace) -> dict[str, tuple[str, Settings]]:
    """Each one's method and settings, by its name. That of one of --methods is the word itself."""
    listed = [
        [word, word] for word in dict.fromkeys(args.methods or ([] if args.recipe else METHODS))
    ]
    recipes = {}
    for name, *words in listed + (args.recipe or []):
        with prefix_errors(f"--{'methods' if words == [name] else 'recipe'} {name}"):
            if not words or name in recipes:
                raise InputError("give a name of its own, a method, and any SETTING=VALUE")
            method, _, preset_name = words[0].lower().partition(":")
            if method not in METHODS:
                raise InputError(f"there is no {method!r}; choose from {', '.join(METHODS)}")
            base = preset(presets_of(method), preset_name or "classic", method)
            pairs = [word.partition("=") for word in words[1:]]
            changes = {key.replace("-", "_"): from_text(value) for key, _, value in pairs}
            if changes.keys() & {"seed", "threads"}:
                raise InputError("use --seeds or --threads for that")
            class_of(method)().set_params(**changes)  # which refuses an unknown name
            recipes[name] = method, base | changes
    return recipes


def _grid(entries: list[str]) -> dict[str, list[str]]:
    grid = {}
    for entry in entries:
        name, _, values = entry.partition("=")
        name, words = name.replace("-", "_"), [word.strip() for word in values.split(",")]
        if name in ("seed", "threads"):
            raise InputError(f"--grid {entry}: use --seeds or --threads for that")
        if not all(words) or name in grid:
            raise InputError(f"--grid {entry}: give each setting once, as in lr=0.01,0.03")
        grid[name] = list(dict.fromkeys(words))
    return grid


def _load(args: argparse.Namespace, rows: list[Row]) -> Dataset:
    check_outputs({"--preview": args.preview, "--plot": args.plot})
    written = {f"--out ({name})": args.out / name for name in OUTPUTS}
    data = command.load_data(args, quietly=True, more_outputs=written)
    grid = _grid(args.grid or [])
    if grid.keys() - {SIZE} and not data.validation:
        count = max(1, min(10_000, len(data.train.labels) // 6))
        _tell(f"The grid is ranked on the last {count:,} training images (see --validation).")
        data = Dataset(*hold_out_last(data.train, count), data.test)
    if SIZE in grid and max(row.limits[0] or 0 for row in rows) > len(data.train.labels):
        raise InputError(
            f"--grid {SIZE}: there are only {len(data.train.labels):,} training images"
        )
    return data


def _do_missing(rows: list[Row], data: Dataset, store: Store, args: argparse.Namespace) -> None:
    names = {store.key(run): row.name for row in rows for run in row.runs}
    runs = store.missing([run for row in rows for run in row.runs])
    _tell(f"{len(names) - len(runs)} of {len(names)} runs are already in {args.out}.")
    if not runs:
        return
    # A first look is mostly compilation, which only separate processes can share.
    jobs = min(len(runs), args.jobs or (min(4, default_threads()) if args.quick else 1))
    if args.scheduler:
        finished = workers.on_cluster(runs, data, args.threads or 1, args.scheduler)
    elif jobs > 1:
        threads = args.threads or max(1, default_threads() // jobs)
        if jobs * threads > core_count():
            notify(
                f"{jobs} jobs of {threads} thread(s) share {core_count()} cores, which inflates "
                "the times"
            )
        finished = workers.in_processes(runs, data, threads, jobs)
    else:
        finished = workers.here(runs, data, args.threads or default_threads())

    with contextlib.closing(finished):
        for count, (run, result) in enumerate(finished, 1):
            store.add(run, result)
            name = f"{names[store.key(run)]}, seed {run.settings['seed']}"
            notes = result["messages"] if result["status"] == "done" else [str(result["error"])]
            outcome = "; ".join([result["status"], *dict.fromkeys(notes)])
            _tell(f"[{count}/{len(runs)}] {name}: {outcome}")


def _parser() -> Parser:
    parser, count = Parser(__doc__, COMMON_FLAGS), {"type": typed(whole(1, 1024)), "metavar": "N"}
    add, several = parser.section("what to run"), {"nargs": "+", "action": "extend"}
    text = f"any of {', '.join(METHODS)} (default: all)"
    add("--methods", **several, metavar="METHOD[:PRESET]", help=text)
    text = "a name, then a METHOD[:PRESET], then any SETTING=VALUE; repeat it for each row"
    add("--recipe", nargs="+", action="append", metavar="WORD", help=text)
    add("--grid", **several, metavar="SETTING=A,B", help="try every combination of these values")
    add("--seeds", **count, default=1, help="repeat each run with N seeds (default: 1)")
    add("--seed", type=typed(whole(0)), default=0, metavar="N", help="the first seed (default: 0)")
    add("--quick", action="store_true", help="10,000 training and 2,000 test images; few epochs")
    data_flags.add(parser)

    add, text = parser.section("where to run"), "the folder for the results (default: comparison)"
    add("--out", type=Path, default=Path("comparison"), metavar="FOLDER", help=text)
    add("--plot", metavar="FILE.pdf", help="write the plot here too, as PDF, SVG or PNG")
    add("--each-seed", action="store_true", help="give results.csv a row for each seed")
    add("--threads", **count, help="threads for each run (default: cores / jobs; 1 on Dask)")
    add = parser.sections["where to run"].add_mutually_exclusive_group().add_argument
    text = "local processes (default: 1; up to 4 with --quick)"
    add("--jobs", type=typed(whole(1, 1024)), metavar="N", help=text)
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, as tcp://127.0.0.1:8786")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse(argv)
    if args.quick:
        args.train_limit = args.train_limit or QUICK_IMAGES[0]
        args.test_limit = args.test_limit or QUICK_IMAGES[1]
    with one_line_errors(), Stopwatch(announce=True):
        rows = sweep_rows(args) if args.methods or args.recipe or args.grid else classic_rows(args)
        data = _load(args, rows)
        (args.out / "runs").mkdir(parents=True, exist_ok=True)
        for name in OUTPUTS:
            check_outputs({f"--out ({name})": args.out / name})
        store = Store(args.out, data, {name: class_of(name) for name in METHODS})
        _do_missing(rows, data, store, args)
        by_size = SIZE in _grid(args.grid or [])
        if not report.write(rows, data, store, by_size, args):
            raise InputError(f"every run failed; the causes are in {args.out / 'runs'}")


if __name__ == "__main__":
    main()
