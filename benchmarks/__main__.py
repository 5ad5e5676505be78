"""Time jitdigits beside its peers, on the same data and threads.

python -m benchmarks                 # everything but the slow presets
python -m benchmarks knn svm --data fashion
python -m benchmarks --write         # everything, into the README and docs/results.md
"""

import os
import platform
from importlib import metadata

import cpuinfo
import llvmlite.binding

from benchmarks import classical, lecun, loading, methods, mlp, networks, pages, release
from benchmarks.rows import Row, markdown
from benchmarks.timing import ROOT, has
from jitdigits import datasets
from jitdigits.errors import one_line_errors
from jitdigits.settings import whole
from jitdigits.support.flags import Parser, typed
from jitdigits.support.threads import default_threads

SUITES = {
    "mlp": mlp.run,
    "settings": mlp.run_settings,
    "small": networks.run_small_calls,
    "networks": networks.run,
    "knn": classical.knn,
    "svm": classical.svm,
    "fashion": mlp.run_dense,
    "loading": loading.run,
    "sweep": loading.run_sweep,
    "classic": methods.classic,
    "lecun": lecun.run,
    "presets": methods.presets,
    "finetuning": methods.fine_tuning,
}
PACKAGES = {"Numba": "numba", "JAX": "jax", "PyTorch": "torch", "scikit-learn": "scikit-learn"}
BLAS_OVERRIDES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"  # which would hold the peers back


def processor() -> str:
    name = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    name = name.replace("(R)", "").replace("(TM)", "")
    return f"{default_threads()} cores of an {name} ({llvmlite.binding.get_host_cpu_name()})"


def software() -> str:
    versions = [f"{name} {metadata.version(package)}" for name, package in PACKAGES.items()]
    return ", ".join([platform.system(), f"Python {platform.python_version()}", *versions])


@one_line_errors()
def main() -> None:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--data", default="mnist", help="a set of 28x28 images in ten classes")
    add("--repeats", type=typed(whole(1)), default=3, help="runs for each median")
    add("--long", action="store_true", help="add the slow presets")
    add("--libsvm", action="store_true", help="add scikit-learn's own SVC, which takes minutes")
    add("--against", metavar="FOLDER", help="only time each script beside another checkout's")
    add("--write", action="store_true", help="run everything, and rewrite the pages and plots")
    args = parser.parse_args()
    args.long |= args.write
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    if args.write and (args.suites or args.data != "mnist" or not has("jax") or not has("torch")):
        parser.error("--write needs every suite, MNIST and the peers; run `make results`")
    if args.write and any(name in os.environ for name in BLAS_OVERRIDES):
        parser.error(f"unset {' and '.join(BLAS_OVERRIDES)}, which would slow the peers")

    data = datasets.load(args.data)
    if args.write:
        datasets.load("fashion")  # so that a failed download stops the run now, not halfway
    print(f"{processor()}, data {args.data}")
    if args.against:
        return release.run(data, args)
    results: dict[str, list[Row]] = {}
    for name in args.suites or SUITES:
        print(f"\n## {name}\n", flush=True)
        results[name] = list(SUITES[name](data, args))
        print(markdown(results[name]), flush=True)
    if args.write:
        pages.write(ROOT, results, processor(), software())


if __name__ == "__main__":
    main()
