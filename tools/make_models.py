"""Rebuild the two models that ship in jitdigits/photo/shipped/, from MNIST's training set.

make models ARGS="--handwriting FOLDER"   # with real handwriting, as the shipped finder was
make models                               # from rendered scenes alone
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from cnn_mnist import CNN
from jitdigits import datasets
from jitdigits.inputs.style import Style
from jitdigits.photo import reader
from jitdigits.photo.connected import render
from jitdigits.photo.finder.network import Finder
from jitdigits.storage import modelfile
from jitdigits.support.flags import Parser
from jitdigits.training_scenes import SceneGenerator, hands, learning
from jitdigits.training_scenes.drawing import draw_path
from jitdigits.training_scenes.glyphs import Glyph, Stock

FINDER_ROUNDS, FINDER_LR = 500, 0.012
CLASSIFIER = {
    "layers": "conv16x5-max2-relu-conv32x3-max2-relu-dense128-relu",
    "output": "softmax",
    "optimizer": "adam",
    "schedule": "linear",
    "batch": 64,
    "lr": 0.005,
    "epochs": 4,
    "deskew": True,
    "rotate": 10,
    "zoom": 0.12,
    "elastic": 0.025,
    "skip_below": 0.01,
}
DRAWN_HEIGHT = 60  # pixels, before a pen path is shrunk to MNIST's form
EVERY = 2  # the classifier learns from every second pen path of the stock


def in_style(glyph: Glyph, style: Style, shape: tuple[int, ...], pen: float) -> np.ndarray:
    ink = np.zeros((2 * DRAWN_HEIGHT, 2 * DRAWN_HEIGHT), np.float32)
    place = DRAWN_HEIGHT * np.array([[1.0, 1, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0]])
    draw_path(ink, glyph.path, place, pen, 0.0, 1.0)
    return render.placed(ink, style, shape)


def make_classifier(images: np.ndarray, labels: np.ndarray, stock: Stock, seed: int) -> None:
    rng, style = np.random.default_rng(seed), Style.of(images)
    pairs = [(glyph, digit) for digit in range(10) for glyph in stock.paths[digit][::EVERY]]
    drawn = [in_style(glyph, style, images.shape[1:], rng.uniform(2.5, 5)) for glyph, _ in pairs]
    model = CNN(seed=seed).set_params(**CLASSIFIER)
    model.fit(np.concatenate([images, drawn]), [*labels, *(digit for _, digit in pairs)])
    model.optimiser_state_.values[:] = 0  # two thirds of the file, and only for training
    model.save(reader.CLASSIFIER_FILE)
    entries: Any = modelfile.read(reader.CLASSIFIER_FILE).entries
    np.savez_compressed(reader.CLASSIFIER_FILE, **entries)


def make_finder(stock: Stock, seed: int, rounds: int) -> None:
    finder, generator = Finder.new(np.random.default_rng(seed)), SceneGenerator(stock, seed)
    for done, loss in enumerate(learning.train(finder, generator.scene, rounds, FINDER_LR), 1):
        print(f"Round {done} of {rounds}, Loss: {loss:.3f}", flush=True)
    finder.save(reader.FINDER_FILE)


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=FINDER_ROUNDS, help="of the finder's scenes")
    parser.add_argument("--fonts", type=Path, required=True, help="where npm put tools/fonts.txt")
    parser.add_argument("--handwriting", type=Path, help="a folder of arrays: see docs/photos.md")
    args, start = parser.parse_args(), time.perf_counter()
    images, labels = datasets.load().train
    names = Path(__file__).with_name("fonts.txt").read_text().split()
    files = "node_modules/@fontsource/{0}/files/{0}-latin-400-normal.woff"
    stock = Stock(images, labels, args.seed, [args.fonts / files.format(name) for name in names])
    if args.handwriting:
        hands.add(stock, args.handwriting)
        if not (stock.hands or stock.words or stock.variables):
            parser.error(f"{args.handwriting} has no numbers.npz, words.npz or signs.npz to learn")
        print(f"Real handwriting: digits of {len(stock.hands)} writers, {len(stock.words)} words")
    else:
        print("No --handwriting: the finder learns from rendered scenes alone, and will read worse")
    make_classifier(images, labels, stock, args.seed)
    make_finder(stock, args.seed, args.rounds)
    print(f"Wrote {reader.SHIPPED} in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
