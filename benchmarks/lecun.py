"""The rows of LeCun, Bottou, Bengio and Haffner's table (1998) that flags can give."""

import argparse
import statistics
from collections.abc import Iterator

from benchmarks.rows import Published, Row
from benchmarks.timing import script
from jitdigits.datasets import Dataset
from jitdigits.methods import class_of

# docs/results.md spells these two out.
WORDS = {
    "DISTORT": "--rotate 10 --zoom 0.1 --shift 0.05",
    "LENET": "--output softmax --optimizer adam --lr 0.002 --schedule linear --epochs 10",
}
MLP = "mlp --schedule linear --hidden"
LENET_5 = "cnn LENET --layers conv6x5same-tanh-mean2-conv16x5-tanh-mean2-dense120-tanh-dense84-tanh"
LENET_1 = "cnn LENET --resize 16 --layers conv4x5same-tanh-mean2-conv12x5same-tanh-mean2"
# The paper's name for a classifier, its test error in percent, and our method and flags.
ROWS = [
    ("linear", 12.0, f"{MLP} none"),
    ("linear, deskewed", 8.4, f"{MLP} none --deskew"),
    ("pairwise linear, deskewed", 7.6, "svm --kernel linear --deskew"),
    ("K-NN, Euclidean", 5.0, "knn"),
    ("K-NN, deskewed", 2.4, "knn --deskew"),
    ("SVM, degree 4, deskewed", 1.1, "svm --degree 4 --unit-length --deskew"),
    ("virtual SVM, degree 9", 0.8, "svm --degree 9 --unit-length --virtual 1"),
    ("300 hidden units", 4.7, f"{MLP} 300"),
    ("300, distortions", 3.6, f"{MLP} 300 DISTORT"),
    ("300, deskewed", 1.6, f"{MLP} 300 --deskew"),
    ("1,000 hidden units", 4.5, f"{MLP} 1000"),
    ("1,000, distortions", 3.8, f"{MLP} 1000 DISTORT"),
    ("300 and 100 hidden units", 3.05, f"{MLP} 300-100"),
    ("300 and 100, distortions", 2.5, f"{MLP} 300-100 DISTORT"),
    ("500 and 150 hidden units", 2.95, f"{MLP} 500-150"),
    ("500 and 150, distortions", 2.45, f"{MLP} 500-150 DISTORT"),
    ("LeNet-1, 16x16", 1.7, LENET_1),
    ("LeNet-5", 0.95, LENET_5),
    ("LeNet-5, distortions", 0.8, f"{LENET_5} DISTORT"),
]


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    """Always on MNIST."""
    for name, published, command in ROWS:
        method, *words = command.split()
        flags = " ".join(WORDS.get(word, word) for word in words).split()
        seeds = range(args.repeats if class_of(method).uses_seed else 1)
        accuracy = statistics.mean(script(method, *flags, "--seed", s)["accuracy"] for s in seeds)
        yield Published(
            name, published, 100 * (1 - accuracy), " ".join([f"{method}_mnist.py", *words])
        )
