from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from helpers import FIXTURES
from jitdigits import plots
from jitdigits.errors import InputError, Notice
from jitdigits.plots.comparison import Point, error_against_time
from knn_mnist import KNN
from mlp_mnist import MLP
from predict_digits import load_model

LOG = "1,0.5,0.1\n2,0.25,0.1\n"


def overlaps(figure, texts):
    figure.draw_without_rendering()
    return [
        (a.get_text(), b.get_text())
        for a, b in combinations(texts, 2)
        if a.get_window_extent().overlaps(b.get_window_extent())
    ]


def test_a_missing_log_says_where_it_looked(capsys, tmp_path):
    assert plots.training(["run2.txt"]) is None
    assert str(tmp_path / "run2.txt") in capsys.readouterr().out


@pytest.mark.parametrize("rest", ["3", "3,", "3,0.", "3,0.12,"])
def test_one_name_and_a_cut_off_line(rest):
    Path("log.txt").write_text(LOG + rest)
    with pytest.warns(Notice, match="cut off"):
        figure = plots.training("log.txt")
    assert figure.axes[0].lines[0].get_ydata().tolist() == [0.5, 0.25]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_one_epoch_has_one_tick():
    Path("log.txt").write_text(LOG[:10])
    axes = plots.training(Path("log.txt")).axes[0]
    low, high = axes.get_xlim()
    assert [tick for tick in axes.get_xticks() if low <= tick <= high] == [1]


def test_a_curve_under_another_is_wider():
    Path("log.txt").write_text(LOG)
    under, _, over, _ = plots.training({"tuned": "log.txt", "plain": "log.txt"}).axes[0].lines
    assert under.get_linewidth() > 3 * over.get_linewidth()


def test_learning_curves(small):
    model = MLP(epochs=2).fit(*small.train, validation=small.test)
    training, validation = plots.learning_curves({"a": model}).axes[0].lines
    assert list(training.get_ydata()) == [epoch["loss"] for epoch in model.history_]
    assert list(validation.get_ydata()) == [epoch["validation_loss"] for epoch in model.history_]
    with pytest.raises(InputError, match="networks"):
        plots.learning_curves({"a": KNN()})


def test_word_captions_do_not_overlap(small):
    words = np.array([f"Handwritten number {n}"[::-1] for n in range(10)])
    model = KNN().fit(small.train.images, words[small.train.labels])
    for draw in (plots.mistakes, plots.summary):
        figure = draw(model, small.test.images, words[small.test.labels])
        titles = [axes.title for axes in figure.axes if axes.get_title()]
        assert len(titles) > 15 and not overlaps(figure, titles)


def test_points_are_labelled_in_place():
    points = [("mlp", f"mlp, run {n}", 1 + n / 10, 0.98) for n in range(3)]
    figure = error_against_time([Point(*p) for p in [*points, ("cnn", "cnn", 100, 0.99)]], "test")
    texts = figure.axes[0].texts
    assert texts[0].get_text() == "mlp, run 0" and not overlaps(figure, texts)


@pytest.mark.parametrize("method", ["ann", "cnn", "knn", "svm"])
def test_every_method_can_be_inspected(method, small):
    model = load_model(FIXTURES / "format1" / f"{method}.npz")
    images, labels = small.test.images[:, ::2, ::2], small.test.labels
    title = plots.confusion(model, images, labels).axes[0].get_title()
    assert title == f"{model.score(images, labels):.2%} correct"
    assert len(plots.mistakes(model, images, labels, 3).axes) == 3
    assert (plots.first_layer(model) is None) == (method in ("knn", "svm"))


def test_a_short_log_thickens_no_curve_and_the_legend_covers_none():
    for name, epochs in (("a", 9), ("b", 1)):
        Path(name).write_text("".join(f"{n},{1 / n},1\n" for n in range(1, epochs + 1)))
    figure = plots.training(["a", "b"])
    figure.draw_without_rendering()
    assert max(line.get_linewidth() for line in figure.axes[0].lines) < 3
    legend = figure.legends[0].get_window_extent()
    assert not any(legend.overlaps(axes.get_window_extent()) for axes in figure.axes)


def test_a_perfect_model_and_images_of_no_class(few, capsys):
    X, y = few.train
    model = KNN(k=1, engine="plain").fit(X[y < 5], y[y < 5])
    assert plots.mistakes(model, X[y < 5], y[y < 5]) is None
    assert "no mistake" in capsys.readouterr().out
    title = plots.confusion(model, X, y).axes[0].get_title()
    assert f"{(y >= 5).sum()} of 60 images belong to no class" in title


def test_a_long_name_leaves_the_plots_their_width():
    log = FIXTURES / "format1" / "training_loss.txt"
    short, long = (plots.training({name: log}) for name in ("a", "folder/" * 40))
    for figure in short, long:
        figure.draw_without_rendering()
    assert long.axes[0].bbox.width == pytest.approx(short.axes[0].bbox.width, rel=0.05)
    assert long.bbox.contains(*long.legends[0].get_window_extent().p0)


def test_a_file_that_is_no_log_is_not_shown():
    Path("zeros.bin").write_bytes(b"1\0\1\2" * 9)
    for path in "zeros.bin", FIXTURES / "format1" / "mlp.npz":
        with pytest.raises(InputError, match=r"not a (training log|text file)"):
            plots.training(path)
