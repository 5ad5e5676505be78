"""The finder's kernels against their twins, its stored files, and teaching it a hand."""

import contextlib
import os
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from scipy import ndimage

import predict_digits
import scenes
import twins
from helpers import FIXTURES, assert_refused
from jitdigits.network import layer_list
from jitdigits.network.layers import Shard
from jitdigits.photo import corrections, reader
from jitdigits.photo.finder import cells, network, teaching
from jitdigits.photo.finder.cells import Symbol, cell_losses


def test_the_loss_and_its_gradient():
    rng = np.random.default_rng(0)
    z, targets = rng.normal(0, 2, (26, 5, 3)), rng.integers(0, 256, (6, 5, 3))
    targets[0] = codes = rng.permutation(
        [0, 9, 18, 19, 20, 20, 100, 115, 118, 255, *range(5)]
    ).reshape(5, 3)

    def twin():
        losses = np.zeros(3)
        for (cell, n), code in np.ndenumerate(codes):
            scores, label = z[: 21 if code < 100 else 20, cell, n], code % 100
            weight = {19: 0.15, 20: 0.5, 255: 0}.get(code, 1 if code < 100 else 0.2)
            errors = np.abs(z[21:, cell, n] - 12 * (targets[1:, cell, n] / 255 - 0.5))
            huber = np.where(errors < 1, errors**2 / 2, errors - 0.5).sum() * (label < 19)
            losses[n] += weight and weight * (
                np.log(np.exp(scores).sum()) - scores[label] + huber / 4
            )
        return losses

    losses, dz = np.ones(3, np.float32), np.ones(z.shape, np.float32)
    cell_losses(np.float32(z), np.float32(targets / 255), losses, dz)
    slopes = [twins.central_difference(lambda: twin().sum(), z, i) for i in np.ndindex(z.shape)]
    assert_allclose(losses, twin(), rtol=1e-5)
    assert_allclose(dz.ravel(), slopes, atol=1e-5)


def along_rows(x, W, b, step):
    """x is (images, channels, height, width)."""
    wide, width = np.pad(x, [(0, 0)] * 3 + [(step, step)]), x.shape[3]
    taps = np.stack([wide[..., k * step : k * step + width] for k in range(3)])
    return np.einsum("ock,knchw->nohw", W[:, :, 0], taps) + b[:, None, None]


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_the_row_layer_and_its_gradients(engine):
    rng, layers = np.random.default_rng(0), layer_list.parse("row7x4", (5, 3, 12), network.FORMS)
    x, W, b, dy = (rng.normal(size=s) for s in [(5, 5, 3, 12), (7, 5, 1, 3), 7, (5, 7, 3, 12)])
    buffers, dW, db = {}, np.zeros(W.shape, "f"), np.zeros(7, "f")
    pixels = np.float32(x.reshape(5, -1).T.copy())
    shard = Shard(pixels, *[None] * 3, [np.float32(W)], [np.float32(b)], {}, None, dW=[dW], db=[db])
    shard = shard._replace(buffer=lambda key, size: buffers.setdefault(key, np.zeros(size, "f")))
    [layer] = layer_list.connect(
        layer_list.on_engine(layer_list.swapper(engine), layers), shard, True
    )
    layer.forward()
    layer.dy[:] = np.moveaxis(dy, 0, 3)
    layer.backward()
    assert_allclose(np.moveaxis(layer.y, 3, 0), along_rows(x, W, b, 4), atol=1e-4)
    for values, gradient in (x, np.moveaxis(layer.dx, 3, 0)), (W, dW), (b, db):
        places = list(np.ndindex(values.shape))[::3]
        slopes = [
            twins.central_difference(lambda: (along_rows(x, W, b, 4) * dy).sum(), values, place)
            for place in places
        ]
        assert_allclose(gradient.ravel()[::3], slopes, atol=1e-3)


def test_the_network_follows_its_twin():
    finder = reader.default_finder()
    planes = np.random.default_rng(0).integers(0, 256, (2, 60, 112), np.uint8)
    x, running = planes[None] / 255, finder.statistics_
    for n in range(0, len(finder.W) - 1, 2):
        if step := {14: 2, 16: 4, 18: 8}.get(n):
            x = along_rows(x, finder.W[n], finder.b[n], step)
        else:
            x = twins.convolve(x, finder.W[n], finder.b[n])
        x = twins.windows(x, 2).max(axis=(4, 5)) if n < 4 else x
        mean, variance, scale, shift = (
            v[:, None, None] for v in (*running[n + 1], finder.W[n + 1], finder.b[n + 1])
        )
        x = np.maximum((x - mean) / np.sqrt(variance + 1e-5) * scale + shift, 0)
        if n == 6:
            features = x[0, :, 3:-3, 3:-3]
    expected = twins.convolve(x, finder.W[-1], finder.b[-1])[0]
    assert expected.shape[1:] == (3, 16)
    for ours, twin in zip(finder.outputs(planes), (expected, features), strict=True):
        assert_allclose(ours, twin, atol=2e-3)


@given(st.integers(1, 30), st.integers(1, 30))
def test_darkness_is_a_closing(height, width):
    grey = np.random.default_rng(height).integers(30, 256, (height, width), np.uint8)
    paper = ndimage.grey_closing(np.pad(grey, 12, "symmetric"), 13)[12:-12, 12:-12]
    assert_allclose(cells.darkness(grey), 1 - grey / paper, atol=1e-6)


@given(st.floats(3, 37), st.floats(3, 29), st.floats(14, 25), st.floats(3, 30), st.booleans())
def test_targets_read_back(x, y, height, width, is_print):
    def marked(height):
        wanted = np.zeros((6, 8, 10), np.uint8)
        cells.mark_cells(np.array([Symbol(7, x, y, height, width, is_print)], float), wanted)
        return wanted

    wanted = marked(height)
    rows, columns = np.nonzero(wanted[0] == 7)
    measured = cells.measured(12 * (wanted[1:, rows, columns] / 255 - 0.5), rows, columns)
    assert len(rows) and np.allclose(measured.T, [x, y, height, width, is_print], 0.01, 0.05)
    assert set(marked(2.2 * height)[0].flat) == {cells.NOTHING}
    assert set(marked(27)[0].flat) == {cells.NOTHING, 7 + cells.OPTIONAL}
    assert (cells.SMALL in marked(0.4 * height)[0]) != is_print


@pytest.mark.parametrize("version", [2, 4, 5])
def test_a_stored_finder_still_reads_and_can_be_taught_more(cli, version):
    sample = FIXTURES.parents[1] / "docs" / "sample.jpg"
    stored = FIXTURES / f"format{version}" / "finder.npz"
    assert predict_digits.read(sample, stored).numbers[2] == ["48", "963"]
    Path("c.csv").write_text(f"ImageId,Label\n{sample},7210 15000 314 2026 48 968\n")
    assert cli(predict_digits, "--teach", "c.csv", "--model", stored, "--save", "m.npz")[0] == 0
    assert predict_digits.read(sample, "m.npz").text == "-72.10 15000 3.14 2026 48 968"


def test_a_finder_that_a_release_has_pickled_still_reads():
    finder = network.Finder.load(FIXTURES / "format4" / "finder.npz")
    with np.load(FIXTURES / "format4" / "finder.npz") as stored:  # its last layer, as it was
        state = {name: vars(finder)[name] for name in ("optimiser_state_", "statistics_")}
        state |= {n: (*vars(finder)[n][:-1], stored[f"{n}15"]) for n in ("W", "b")}
    (unpickled := network.Finder()).__setstate__(state)
    sample = FIXTURES.parents[1] / "docs" / "sample.jpg"
    assert (
        predict_digits.read(sample, unpickled).digits == predict_digits.read(sample, finder).digits
    )


def test_labels_are_aligned_with_the_likeliest_places():
    scores = np.eye(10)[[3, 1, 8, 1, 5]] * np.c_[[1, 0.3, 1, 1, 0.2]]
    assert teaching.aligned(scores, list("387")) == {0: "3", 2: "8", 3: "7"}
    assert teaching.aligned(scores, list("3?15")) == {0: "3", 2: "?", 3: "1", 4: "5"}


@pytest.mark.parametrize(
    "content",
    [
        'ImageId,Label\na.png,"\'-1,5 7"\nb é.pdf#page=2,\n',
        "\ufeffMy list\r\n\r\nIMAGEID;label\r\na.png; -1,5 7\r\n;\r\nb é.pdf#page=2\r\n",
        '"ImageId"\t"Label"\t\n"a.png"\t"-1,5 7"\t\n"b é.pdf#page=2"\t""\t\n\n',
        "ImageId,Label\na.png,-1,5 7\nb é.pdf#page=2,\n",
        'Label,Checked,Image_Id\n"-1,5 7",2,a.png\n,yes,b é.pdf#page=2\n',
    ],
)
def test_corrections_as_spreadsheets_save_them(content):
    Path("mine").mkdir()
    for name in ("a.png", "b é.pdf"):
        Path("mine", name).touch()
    Path("mine/c.csv").write_bytes(content.encode())
    expected = [(Path("mine/a.png"), 1, "-1,5 7"), (Path("mine/b é.pdf"), 2, "")]
    assert corrections.read(Path("mine/c.csv"), contextlib.ExitStack()) == expected


def test_teach_refuses_what_it_cannot_use(cli):
    Image.new("L", (60, 60), 255).save("a.png")
    for content, cause in {
        "a.png,7": "header",
        "ImageId,Label": "no rows",
        "ImageId,Label\nb.png,7": "b.png",
        "ImageId,Label\na.png,1.2E+11": "as text",
        "ImageId,Label,Note\na.png,1,5,3": "quotes",
        "ImageId,Label\na.png,": "every label is empty",
        "ImageId,Label\na.png,7": "none of its pictures",
    }.items():
        Path("c.csv").write_text(content)
        assert_refused(cli(predict_digits, "--teach", "c.csv", "--save", "m.npz"), cause)
    assert_refused(cli(predict_digits, "--teach", "c.csv", "--save", "a.png"), "input")
    assert_refused(cli(predict_digits, "--teach", "c.csv"), "--save")


# One writer's own forms: a 1 like a tent, a 2 like a Z with a bar, a 4 like a bolt, and so on.
ODD_HAND = {
    1: [[(0, 9), (4, 0), (8, 9)]],
    2: [[(1, 0), (7, 0), (1, 9), (8, 9)], [(1, 4), (7, 4)]],
    4: [[(4, 0), (1, 5), (7, 4), (4, 9)]],
    7: [[(1, 3), (2, 0), (6, 0), (6, 4), (6, 9)]],
    9: [[(6, 3), (2, 4), (1, 1), (5, 0), (6, 3), (6, 9), (2, 7), (8, 5)]],
}


def in_odd_hand(seed):
    rng, ink = np.random.default_rng(seed), Image.new("F", (420, 120))
    digits = rng.choice(list(ODD_HAND), 6)
    for k, digit in enumerate(digits):
        for stroke in ODD_HAND[digit]:
            points = (stroke + rng.normal(0, 0.3, np.shape(stroke))) * 5 + (35 + 60 * k, 38)
            ImageDraw.Draw(ink).line(points.ravel().tolist(), 1, 3, "curve")
    return scenes.photo(np.asarray(ink), rng), "".join(map(str, digits))


def share_read(pages, model):
    """Of the digits: each that is changed, missing or added counts as one mistake."""
    mistakes = 0
    for picture, text in pages:
        read = "".join(str(digit["label"]) for digit in predict_digits.read(picture, model).digits)
        edits = SequenceMatcher(None, text, read).get_opcodes()
        mistakes += sum(max(j - i, m - k) for kind, i, j, k, m in edits if kind != "equal")
    return 1 - mistakes / sum(len(text) for _, text in pages)


@pytest.mark.slow
def test_teaching_helps_that_hand_and_costs_others_little(cli, mnist):
    rows = ["ImageId,Label"]
    for seed in range(6):
        picture, text = in_odd_hand(seed)
        picture.save(f"{seed}.png")
        rows.append(f"{seed}.png,{text}")
    Path("fixed.csv").write_text("\n".join(rows))
    assert cli(predict_digits, "--teach", "fixed.csv", "--save", "mine.npz")[0] == 0

    rng, others, count = np.random.default_rng(0), [], int(os.environ.get("SCENE_DIGITS", 400))
    for first in range(0, count, 10):
        images, labels = mnist.test.take(slice(first, first + 10))
        ink = scenes.written(["0123456789"], images, size=24, pitch=1.2, pen=0.09)
        others.append((scenes.photo(ink, rng), "".join(map(str, labels))))
    same_hand, mine = list(map(in_odd_hand, range(100, 130))), predict_digits.load_model("mine.npz")
    before, after = ([share_read(p, m) for p in (same_hand, others)] for m in (None, mine))
    print(
        f"that hand: {before[0]:.1%} to {after[0]:.1%}; others: {before[1]:.2%} to {after[1]:.2%}"
    )
    assert before[0] < 0.9 < after[0] and after[1] >= before[1]


@pytest.mark.slow
def test_a_few_corrections_among_many_digits_are_learnt(cli, mnist):
    """Each line has one form that the finder does not know, for a 0 or for a 4."""
    forms = {0: [(1, 0), (7, 9), (7, 0), (1, 9), (1, 0)], 4: ODD_HAND[4][0]}
    rng, pages = np.random.default_rng(0), []
    for n in range(12):
        (images, labels), odd = mnist.test.take(slice(10 * n, 10 * n + 10)), (0, 4)[n % 2]
        ink = Image.fromarray(scenes.written(["0123 56789"], images, pitch=1.2))
        points = (forms[odd] + rng.normal(0, 0.2, np.shape(forms[odd]))) * 4 + (260, 42)
        ImageDraw.Draw(ink).line(points.ravel().tolist(), 1, 3, "curve")
        scenes.photo(np.asarray(ink), rng).save(f"{n}.png")
        pages.append((f"{n}.png", "".join(map(str, [*labels[:4], odd, *labels[5:]]))))
    Path("fixed.csv").write_text("\n".join(map(",".join, [("ImageId", "Label"), *pages])))
    assert cli(predict_digits, "--teach", "fixed.csv", "--save", "mine.npz")[0] == 0
    before, after = (round(120 * (1 - share_read(pages, model))) for model in (None, "mine.npz"))
    print(f"mistakes in the corrected pictures: {before} to {after}")
    assert before >= 6 and after <= before // 10
