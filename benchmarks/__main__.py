"""Time jitdigits beside its peers, on the same data and threads.

python -m benchmarks                 # everything but the slow parts
python -m benchmarks knn svm --data fashion
python -m benchmarks presets --long  # also the best presets
"""

import platform

import llvmlite.binding
import numba

from benchmarks import classical, loading, mlp, networks, release, sweep
from jitdigits import datasets
from jitdigits.errors import one_line_errors
from jitdigits.settings import whole
from jitdigits.support.flags import Parser, typed
from jitdigits.support.threads import core_count

SUITES = {
    "mlp": mlp.run,
    "settings": mlp.run_settings,
    "networks": networks.classic,
    "presets": networks.presets,
    "best": networks.other_best_presets,
    "knn": classical.knn,
    "svm": classical.svm,
    "classes": classical.many_classes,
    "loading": loading.run,
    "sweep": sweep.run,
    "release": release.run,
}

parser = Parser(__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--data", default="mnist", help="a set of 28x28 images in ten classes")
parser.add_argument("--repeats", type=typed(whole(1)), default=3, help="runs for each median")
parser.add_argument("--long", action="store_true", help="add the slow presets (half an hour)")
parser.add_argument("--libsvm", action="store_true", help="add scikit-learn's own SVC (minutes)")
parser.add_argument("--against", metavar="FOLDER", help="another checkout, for the release suite")
args = parser.parse_args()
if unknown := set(args.suites) - set(SUITES):
    parser.error(f"there is no suite {min(unknown)}")

with one_line_errors():
    data = datasets.load(args.data)
    processor = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}"
    print(f"{processor}, {core_count()} threads, Numba {numba.__version__}, data {args.data}")
    for name in args.suites or SUITES:
        print(f"\n== {name}", flush=True)
        SUITES[name](data, args)
