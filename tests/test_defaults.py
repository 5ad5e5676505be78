"""An ordinary run gives no wrong result, and loses no file."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import confusion_matrix

import compare_methods
import knn_mnist
import mlp_mnist
import predict_digits
import twins
from ann_mnist import ANN
from cnn_mnist import CNN, PRESETS
from helpers import ROOT, assert_refused, flat, python, random_images, table
from jitdigits import augmentation, sampling
from jitdigits.errors import Diverged, InputError, Notice
from jitdigits.network.per_sample import PerSampleTrainer
from jitdigits.network.weights import snapshot
from jitdigits.prediction import sheets
from jitdigits.support.threads import core_count
from jitdigits.sweep import uncertainty
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

SAMPLE = ROOT / "docs" / "sample.jpg"


def interrupt_epoch(monkeypatch, number):
    run, count = PerSampleTrainer.run, iter(range(1, 999))

    def interrupted(*args):
        if next(count) == number:
            raise KeyboardInterrupt
        return run(*args)

    monkeypatch.setattr(PerSampleTrainer, "run", interrupted)


def test_a_finished_model_outlives_an_interrupted_run(cli, small_folder, monkeypatch):
    flags = "--data", small_folder, "--hidden", 9, "--save", "m.npz"
    cli(mlp_mnist, *flags, "--epochs", 1)
    finished = Path("m.npz").read_bytes()
    for name in ("m.unfinished.npz", "m.unfinished2.npz"):
        with monkeypatch.context() as patch:
            interrupt_epoch(patch, 3)
            status, _, err = cli(mlp_mnist, *flags)
        assert status == 130 and f"--resume {name}" in err
        assert Path("m.npz").read_bytes() == finished and len(MLP.load(name).history_) == 2
    assert cli(mlp_mnist, *flags, "--resume", "m.unfinished.npz")[0] == 0
    assert len(MLP.load("m.npz").history_) == 10 and not Path("m.unfinished.npz").exists()
    assert Path("m.unfinished2.npz").exists()


def test_a_failure_replaces_no_result(cli, small_folder):
    cli(mlp_mnist, "--data", small_folder, "--epochs", 1)
    outputs = "--review", "r.html", "--json", "r.json", "--out", "o.csv", "--table", "t.csv"
    for _ in range(2):  # our own files may be replaced
        assert cli(predict_digits, SAMPLE, *outputs)[0] == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(mlp_mnist, "--data", small_folder, "--lr", 1e9)[0] == 1
    assert cli(predict_digits, "absent.jpg", *outputs)[0] == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".pdf"])
def test_a_forgotten_output_name_spares_the_first_picture(cli, few, suffix):
    for name in "ab":
        Image.fromarray(few.train.images[0]).save(name + suffix)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for flag in ("--table", "--out", "--json", "--review", "--plot"):
        assert_refused(cli(predict_digits, flag, "a" + suffix, "b" + suffix), flag, "a" + suffix)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("name", "start"), [("p.png", b"\x89PNG"), ("p.PDF", b"%PDF"), ("p.svg", b"<?xml")]
)
def test_a_plot_has_the_format_of_its_name_and_may_be_drawn_again(cli, small_folder, name, start):
    for _ in range(2):
        assert (
            cli(knn_mnist, "--data", small_folder, "--train-limit", 20, "--preview", name)[0] == 0
        )
    assert Path(name).read_bytes().startswith(start)


def test_a_name_that_promises_another_format_is_refused(cli, few):
    assert_refused(cli(mlp_mnist, "--save", "m.ONNX"), "--onnx")
    assert_refused(cli(mlp_mnist, "--predictions", "p.xlsx"), ".csv")
    model = KNN().fit(*few.train)
    for name in ("m.h", "m.pt", "m.pkl"):
        with pytest.raises(InputError, match=r"\.npz"):
            model.save(name)
    model.save("lr0.01")
    assert [path.name for path in Path().iterdir()] == ["lr0.01"]


def test_a_sweep_keeps_other_tables_and_runs_again_after_an_edit(cli, small_folder, monkeypatch):
    flags = "--methods", "knn", "--data", small_folder
    cli(compare_methods, *flags)
    first = Path("comparison/results.csv").read_text()
    assert "1 of 1 runs are already" in cli(compare_methods, *flags)[2]
    cli(compare_methods, *flags, "--train-limit", 50)
    assert [p.read_text() for p in Path().glob("comparison/earlier/*/results.csv")] == [first]
    monkeypatch.setattr("jitdigits.sweep.store.loaded_code", lambda script: "edited")
    assert "0 of 1 runs are already" in cli(compare_methods, *flags)[2]
    assert len(list(Path().glob("comparison/runs/*/result.json"))) == 3


def test_one_seed_gives_no_p_value(cli, small_folder):
    flags = "--methods", "mlp", "--grid", "lr=0.01,0.011", "epochs=1", "--data", small_folder
    for seeds in (1, 2):
        _, out, _ = cli(compare_methods, *flags, "--seeds", seeds)
        with open("comparison/results.csv") as file:
            assert sum(bool(row["p_value"]) for row in csv.DictReader(file)) == seeds - 1
        assert ("--seeds 2" in out) == ("p = " not in out) == (seeds == 1)


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
@pytest.mark.parametrize("spread", [0.003, 0.03])
def test_equal_settings_seldom_differ_significantly(seeds, spread):
    rng = np.random.default_rng(seeds)

    def runs():
        return rng.random((seeds, 2000)) < 0.9 + rng.normal(0, spread, (seeds, 1))

    assert np.mean([uncertainty.paired_test(runs(), runs())[1] < 0.05 for _ in range(120)]) <= 0.06


@pytest.mark.parametrize("flag", ["transpose", "invert"])
def test_a_model_knows_how_its_data_was_read(cli, small, flag):
    for name, (X, y) in (("own.csv", small.train), ("other.csv", small.test)):
        table(name, y, flat(X.transpose(0, 2, 1) if flag == "transpose" else 255 - X))
    train = "--data", "own.csv", "--hidden", 9, "--epochs"
    _, whole, _ = cli(mlp_mnist, *train, 3, f"--{flag}")
    _, trained, _ = cli(mlp_mnist, *train, 2, f"--{flag}", "--save", "m.npz")
    assert cli(mlp_mnist, "--load", "m.npz", "--data", "own.csv")[1].endswith(trained[-22:])
    assert cli(mlp_mnist, *train, 3, "--resume", "m.npz")[1].endswith(whole[-22:])
    said = cli(predict_digits, "own.csv", "--model", "m.npz")[1].split("\t")[1]
    assert said.split() == list(map(str, MLP.load("m.npz").predict(small.train.images)))

    for script, *flags in [
        (mlp_mnist, "--load", "m.npz", "--data", "other.csv"),
        (mlp_mnist, "--start-from", "m.npz", "--data", "other.csv"),
        (predict_digits, "--model", "m.npz", "other.csv"),
    ]:
        assert_refused(cli(script, *flags), f"--{flag} or --no-{flag}")
        assert cli(script, *flags, f"--no-{flag}")[0] == 0
    expected = MLP.load("m.npz").score(*small.test)
    assert f"{expected:.2%}" in cli(mlp_mnist, "--load", "m.npz", "--test-limit", 200)[1]


def test_inverted_files_and_forgotten_data_flags_stop_the_run(cli, small, small_folder):
    np.savez("dark.npz", x=255 - small.test.images, y=small.test.labels)
    cli(mlp_mnist, "--data", small_folder, "--epochs", 1, "--save", "m.npz")
    assert_refused(cli(mlp_mnist, "--load", "m.npz", "--data", "dark.npz"), "--invert")
    assert_refused(cli(mlp_mnist, "--test-data", "dark.npz"), "--invert")
    assert_refused(cli(predict_digits, "dark.npz"), "--invert")
    assert_refused(cli(mlp_mnist, "--resume", "m.npz", "--epochs", 2), "other training images")


@pytest.mark.parametrize(
    ("model", "changes", "more"),
    [
        (MLP(hidden=9), {}, {"validation": 0.1}),
        (MLP(hidden=9), {}, {"validation": (np.ones((2, 6, 6)), ["a", "b"])}),
        (MLP(hidden=9), {}, {"sample_weight": [1, 2]}),
        (MLP(hidden=9), {"patience": 1}, {}),
        (MLP(hidden=9), {"lr": 1e9}, {}),
        (CNN(layers="conv2x3", epochs=1), {"layers": "conv2x9"}, {}),
        (KNN(), {"k": 99}, {}),
        (SVM(), {"degree": 999}, {}),
        (SVM(), {"class_weight": {7: 2}}, {}),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(model, changes, more):
    X, y = random_images(0, 30, (6, 6))
    before, params = model.fit(X, y)._confidences(X), model.get_params()
    with pytest.raises(InputError):
        model.set_params(**changes).fit(X[:9], y[:9] + 1, **more)
    assert_array_equal(model.set_params(**params)._confidences(X), before)


def test_a_partial_fit_that_diverges_is_undone():
    X, y = random_images(0, 30, (6, 6))
    model, twin = (MLP(hidden=9, momentum=0.5).fit(X, y) for _ in range(2))
    with pytest.raises(Diverged):
        model.set_params(lr=1e9).partial_fit(X, y)
    model.set_params(lr=0.01)
    assert_array_equal(snapshot(model.partial_fit(X, y)), snapshot(twin.partial_fit(X, y)))


def test_partial_fit_after_a_schedule_is_gentle_until_the_rate_is_changed():
    X, y = random_images(0, 30, (6, 6))
    MLP(hidden=9, schedule="linear", lr=0.2).fit(X, y).save("m.npz")

    def after_two(**settings):
        MLP.load("m.npz").set_params(**settings).partial_fit(X, y).save("next.npz")
        return snapshot(MLP.load("next.npz").partial_fit(X, y))

    assert_allclose(after_two(), after_two(lr=0.01), atol=1e-6)
    assert_array_equal(after_two(), after_two(**MLP.load("m.npz").get_params()))
    assert_array_equal(after_two(lr=0.19), after_two(lr=0.19, schedule="constant"))
    assert np.abs(after_two(lr=0.19) - after_two()).max() > 0.01


@pytest.mark.slow
def test_a_few_more_images_do_not_undo_the_fast_cnn(mnist):
    model = CNN(**PRESETS["fast"]).fit(*mnist.train.take(slice(50_000)))
    before = model.score(*mnist.test)
    for image, label in zip(*mnist.train.take(slice(-20, None)), strict=True):
        model.partial_fit(image, label)
    assert model.score(*mnist.test) > before - 0.005


def test_the_first_partial_fit_may_be_one_image(few):
    image, label = few.train.images[0], few.train.labels[0]
    expected = MLP().partial_fit([image], [label], range(10))
    for X, y in ((image, label), (image.ravel(), [label])):
        assert_array_equal(snapshot(MLP().partial_fit(X, y, range(10))), snapshot(expected))
    with pytest.raises(InputError, match="classes"):
        MLP().partial_fit(image, label)


@pytest.mark.parametrize("kinds", [(int, int), (int, str), (str, int)])
def test_fine_tuning_keeps_every_class_that_is_known(kinds):
    X, y = random_images(0, 48, (6, 6), classes=12)
    source = MLP(hidden=9).fit(X, y.astype(kinds[0]))
    model = MLP(hidden=9, epochs=0).fit(X, (y % 3 + 10).astype(kinds[1]), start_from=source)
    assert sorted(model.classes_.astype(int)) == list(range(13))
    rows = [model.classes_.astype(int).tolist().index(c) for c in source.classes_.astype(int)]
    assert_array_equal(model.W[-1][rows], source.W[-1])
    assert_array_equal(model.b[-1][rows], source.b[-1])


def test_patience_counts_the_starting_weights_and_outlives_ctrl_c(small, monkeypatch):
    source, noise = MLP(hidden=9).fit(*small.train), small.train.labels[::-1]
    model = MLP(hidden=9, patience=5)
    model.fit(small.train.images, noise, validation=small.test, start_from=source).save("m.npz")
    assert_array_equal(snapshot(model), snapshot(source))
    assert MLP.load("m.npz")._facts()["best_epoch"] == 0 and len(model.history_) == 5
    interrupt_epoch(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(small.train.images, noise, validation=small.test, start_from=source)
    assert_array_equal(snapshot(model), snapshot(source))


def manuals_from_pytorch():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    exec(re.search(r"def from_pytorch.*?return model\n", page, re.DOTALL)[0], names := {})
    return names["from_pytorch"]


LAYERS = "conv4x3-norm-relu-max2-dense7-norm-tanh"


def test_weights_come_over_with_batch_norms_statistics():
    (X, y), rng, state = random_images(0, 9, (8, 8)), np.random.default_rng(0), {}
    model = CNN(layers=LAYERS, output="softmax", epochs=0).fit(X, y)
    W, b = ([rng.normal(0, 0.5, p.shape) for p in part] for part in (model.W, model.b))
    statistics = {n: rng.uniform(0.1, 2, (2, len(W[n]))) for n in (1, 3)}
    for n in range(5):
        state |= {f"{3 * n}.weight": W[n], f"{3 * n}.bias": b[n]}
    for n, (mean, variance) in statistics.items():
        state |= {f"{3 * n}.running_mean": mean, f"{3 * n}.running_var": variance}
    expected = twins.cnn_outputs(LAYERS, "softmax", W, b, X, statistics)
    assert_allclose(manuals_from_pytorch()(model, state).predict_proba(X), expected, atol=1e-5)
    model.statistics_[1] = np.ones(4)
    with pytest.raises(InputError, match="statistics_"):
        model.predict(X)


@pytest.mark.slow
def test_weights_come_over_from_pytorch_itself():
    torch = pytest.importorskip("torch")  # `make bench` installs it
    nn, (X, y) = torch.nn, random_images(0, 9, (8, 8))
    theirs = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
    theirs.extend([nn.Flatten(), nn.Linear(36, 7), nn.BatchNorm1d(7), nn.Tanh(), nn.Linear(7, 3)])
    theirs(x := torch.tensor(X[:, None] / np.float32(255)))  # which moves the statistics
    ours = CNN(layers=LAYERS, output="softmax", epochs=0).fit(X, y)
    expected = theirs.eval()(x).softmax(1).detach()
    assert_allclose(
        manuals_from_pytorch()(ours, theirs.state_dict()).predict_proba(X), expected, atol=1e-5
    )


@pytest.mark.parametrize("batch", [4, 128])
def test_a_shard_has_16_images_on_every_processor(batch):
    X, y = random_images(0, 128, (4, 4))
    model = CNN(layers="norm", batch=batch, skip_below=0.1, epochs=0, threads=1).fit(X, y)
    (own := model.trainer(y)).run(X, y, np.arange(128), np.ones(128), np.random.default_rng(0))
    assert {size for key, size in own.spaces[0].buffers if key == "losses"} == {16}


@given(st.lists(st.sampled_from([0, 0.1, 1, 40]), min_size=1, max_size=99).filter(any))
def test_images_are_drawn_by_their_weight_and_spread_out(weights):
    weights, rng = np.array(weights, float), np.random.default_rng(0)
    drawn = sampling.drawn_by_weight(rng.permutation(len(weights)), weights, rng)
    counts = np.bincount(drawn, minlength=len(weights))
    assert np.abs(counts - len(weights) * weights / weights.sum()).max() < 1 + 1e-9
    assert not counts[weights == 0].any()
    halves = [np.bincount(half, minlength=len(weights)) for half in np.array_split(drawn, 2)]
    assert np.abs(halves[0] - halves[1]).max() <= max(3, len(weights) // 4)


def test_class_and_sample_weights_are_one_mechanism(small):
    X, y = small.train
    keep = (y != 5) | (np.cumsum(y == 5) <= 2)
    X, y = X[keep], y[keep]
    plain, balanced = (MLP(class_weight=rule).fit(X, y) for rule in (None, "balanced"))
    assert balanced.score(*small.test) > plain.score(*small.test) - 0.02
    MLP(epochs=1, class_weight={5: 30}).fit(X, y).save("m.npz")
    by_image = MLP(epochs=1).fit(X, y, sample_weight=np.where(y == 5, 30, 1))
    assert_array_equal(snapshot(MLP.load("m.npz")), snapshot(by_image))


def test_unknown_labels_are_an_error_or_a_mistake_but_never_a_loss_of_zero():
    X, y = random_images(0, 30, (6, 6))
    words = np.array(list("abc"))[y]
    with pytest.raises(InputError, match="none of these labels"):
        KNN().fit(X, words).score(X, y)
    some, rest = (
        MLP(hidden=9, epochs=1).fit(X, words, validation=held_out).history_[0]
        for held_out in [(X, ["z", *words[1:]]), (X[1:], words[1:])]
    )
    assert some["validation_loss"] == pytest.approx(rest["validation_loss"])
    assert some["validation_accuracy"] == pytest.approx(rest["validation_accuracy"] * 29 / 30)


@pytest.mark.parametrize("model", [MLP(lr=1e-9), ANN(epochs=1), KNN(k=600), SVM(C=1e-9)])
def test_fit_warns_at_chance_level(small, model):
    with pytest.warns(Notice, match="chance level"):
        model.fit(*small.train)


def test_the_svms_scores_follow_its_margins_and_agree_with_its_vote(mnist):
    model = SVM(decision_function_shape="ovo").fit(*mnist.train.take(slice(2000)))
    X, y = mnist.test.take(slice(2000))
    scores, f = model._confidences(X), np.zeros((2000, 10, 10))
    f[:, *np.triu_indices(10, 1)] = model.decision_function(X)
    f -= f.transpose(0, 2, 1).copy()
    p = 1 / np.exp(-3 * f).sum(axis=2)
    assert_allclose(np.sort(scores), np.sort(p / p.sum(axis=1, keepdims=True)), atol=1e-9)
    assert_array_equal(scores.argmax(axis=1), (f > 0).sum(axis=2).argmax(axis=1))
    assert np.mean(scores.max(axis=1)[scores.argmax(axis=1) != y] >= 0.9) < 0.14


def test_a_workbook_holds_numbers_in_columns_that_are_wide_enough():
    numbers = {"069": (69, "000"), "-07.50": (-7.5, "00.00"), ".5": (0.5, "0.0"), "0": (0, "0")}
    numbers |= {"000" + "9" * 15: (10**15 - 1, "0" * 18), "12,25": (12.25, "0.00")}
    texts = ["1" * 16, "1,500", "1?3"]
    sheets.write(
        "t.xlsx", [sheets.Table("12", 1, [[(words, False) for words in [*numbers, *texts]]])]
    )
    sheet = openpyxl.load_workbook("t.xlsx").active
    name, _, *cells = sheet[2]
    assert [(cell.value, cell.number_format) for cell in cells[:6]] == list(numbers.values())
    assert [(c.value, c.fill.fill_type) for c in cells[6:]] == [(words, "solid") for words in texts]
    assert name.value == "12" and sheet.column_dimensions["G"].width > 18


@pytest.mark.parametrize(
    ("flags", "stored", "other_way"),
    [
        ("--pixel-range 0 100", lambda X: (X * (100 / 255)).astype("B"), "--pixel-range 0 255"),
        ("--shape 14x56 --resize 28", flat, "--shape 28x28 --resize 28"),
    ],
)
def test_other_data_needs_every_flag_that_changes_its_pixels(cli, small, flags, stored, other_way):
    for name, (X, y) in (("own.npz", small.train), ("other.npz", small.test)):
        np.savez(name, x=stored(X), y=y)
    trained = cli(knn_mnist, "--data", "own.npz", *flags.split(), "--save", "m.npz")[1]
    assert cli(knn_mnist, "--load", "m.npz", "--data", "own.npz")[1].endswith(trained[-22:])
    load = knn_mnist, "--load", "m.npz", "--data", "other.npz"
    assert_refused(cli(*load), *flags.split())
    assert_refused(cli(predict_digits, "--model", "m.npz", "other.npz"), *flags.split())
    assert cli(*load, *flags.split())[0] == cli(*load, *other_way.split())[0] == 0


def test_a_flag_that_changes_nothing_in_other_data_is_not_asked_for(cli, small):
    np.savez("own.npz", x=small.train.images.repeat(2, 1).repeat(2, 2), y=small.train.labels)
    np.savez("other.npz", x=small.test.images, y=small.test.labels)
    cli(knn_mnist, "--data", "own.npz", "--resize", 28, "--save", "m.npz")
    expected = KNN.load("m.npz").score(*small.test)
    assert f"{expected:.2%}" in cli(knn_mnist, "--load", "m.npz", "--data", "other.npz")[1]


def test_a_model_of_inverted_data_reads_a_folder_of_photos(cli, small):
    np.savez("own.npz", x=255 - small.train.images, y=small.train.labels)
    cli(knn_mnist, "--data", "own.npz", "--invert", "--save", "m.npz")
    Path("photos").mkdir()
    for n in (1, 2):
        Image.fromarray(255 - small.test.images[n]).resize((90 * n, 90 * n)).save(f"photos/{n}.png")
    one_by_one = cli(predict_digits, "--model", "m.npz", *sorted(Path("photos").iterdir()))
    assert cli(predict_digits, "--model", "m.npz", "photos")[:2] == (0, one_by_one[1])


@pytest.mark.parametrize(("rule", "share"), [({0: 4}, 0.5), ("balanced", 0.5), (None, 0.2)])
@pytest.mark.parametrize("size", [1, 3])
def test_class_weights_hold_across_calls_of_partial_fit(monkeypatch, rule, share, size):
    X, y = random_images(0, 300, (4, 4))[0], np.minimum(np.arange(300) % 5, 1)
    model, drawn = MLP(hidden=None, class_weight=rule, epochs=0).fit(X, y), []
    monkeypatch.setattr(MLP, "train", lambda _, images, labels, __: drawn.extend(labels) or [])
    for start in range(0, 300, size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    assert np.mean(np.equal(drawn, 0)) == pytest.approx(share, abs=0.05) and 270 < len(drawn) < 330


CHANGES = [{}, {"momentum": 0.9}, {"momentum": 0}, {"lr": 0.03}, {"class_weight": "balanced"}]


@settings(max_examples=12)
@given(st.lists(st.sampled_from(CHANGES), min_size=2, max_size=4))
@example([{"momentum": 0}, {"momentum": 0.9}])
def test_a_model_and_its_saved_copy_go_on_alike(changes):
    X, y = random_images(0, 30, (6, 6))
    model = MLP(hidden=9, momentum=0.5, epochs=1, schedule="linear").fit(X, y)
    for n, change in enumerate(changes):
        model.save("m.npz")
        for each in (model, copy := MLP.load("m.npz")):
            each.set_params(**change).partial_fit(X[n::4], y[n::4])
        assert_array_equal(snapshot(model), snapshot(copy))


@pytest.mark.filterwarnings("error::jitdigits.errors.Notice")
def test_the_shape_of_the_svms_decisions_needs_no_new_fit(few):
    model = SVM().fit(*few.train).set_params(decision_function_shape="ovo")
    model.save("m.npz")
    for each in (model, SVM.load("m.npz")):
        assert each.decision_function(few.test.images).shape == (40, 45)


@given(st.integers(1, 12), st.integers(2, 30))
def test_a_p_value_is_never_below_the_exact_tests_on_the_images_that_differ(images, seeds):
    first, second = np.ones((2, seeds, 500))
    second[:, :images], second[0, 0] = 0, 1
    assert uncertainty.paired_test(first, second)[1] >= 2 * 0.5**images * (1 - 1e-9)


def test_the_confusion_matrix_counts_every_test_image(cli, small):
    (X, y), test = small.train, small.test
    np.savez("d.npz", x_train=X[y != 4], y_train=y[y != 4], x_test=test[0], y_test=test[1])
    cli(knn_mnist, "--data", "d.npz", "--json", "r.json", "--save", "m.npz")
    report, predicted = json.loads(Path("r.json").read_text()), KNN.load("m.npz").predict(test[0])
    assert report["classes"] == [0, 1, 2, 3, 5, 6, 7, 8, 9, 4]
    assert (
        report["confusion"]
        == confusion_matrix(test[1], predicted, labels=report["classes"]).tolist()
    )
    assert report["per_class"][-1]["images"] == np.sum(test[1] == 4)


def test_layers_without_a_bias_or_a_scale_come_over_from_pytorch():
    (X, y), rng = random_images(0, 9, (8, 8)), np.random.default_rng(0)
    model = CNN(layers="conv4x3-norm-relu", output="softmax", epochs=0).fit(X, y)
    W = [rng.normal(0, 0.5, model.W[0].shape), np.ones(4), rng.normal(0, 0.1, model.W[2].shape)]
    b, statistics = [np.zeros(4), np.zeros(4), rng.normal(0, 1, 3)], rng.uniform(0.1, 2, (2, 4))
    state = {"0.weight": W[0], "1.running_mean": statistics[0], "1.running_var": statistics[1]}
    state |= {"1.num_batches_tracked": 1, "4.weight": W[2], "4.bias": b[2]}
    expected = twins.cnn_outputs("conv4x3-norm-relu", "softmax", W, b, X, {1: statistics})
    assert_allclose(manuals_from_pytorch()(model, state).predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("change", [lambda X: X[:, ::-1], lambda X: np.roll(X, 1, axis=2)])
def test_the_export_checks_the_deskewing_that_it_writes(few, monkeypatch, change):
    model, deskew = MLP(hidden=9, deskew=True).fit(*few.train), augmentation.deskew
    model.to_onnx("sound.onnx")
    monkeypatch.setattr(augmentation, "deskew", lambda *given: change(deskew(*given)).copy())
    with pytest.raises(InputError, match="other answers"):
        model.to_onnx("edited.onnx")
    assert not Path("edited.onnx").exists()


@pytest.mark.parametrize(
    ("limit", "cores", "threads"),
    [("2", 8, 2), ("4,2", 8, 4), ("9", 3, 3), ("", 3, 3), ("0", 3, 3)],
)
def test_the_default_threads_follow_the_quota_and_openmp(monkeypatch, limit, cores, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr("jitdigits.support.threads.core_count", core_count.__wrapped__)
    assert (MLP().thread_count(), MLP(threads=5).thread_count()) == (threads, 5)


@pytest.mark.parametrize(("backend", "kept"), [("only_jupyter_knows_it", "None"), ("svg", "svg")])
def test_a_plot_from_a_notebooks_shell_command(backend, kept):
    code = (
        "from jitdigits import plots; import matplotlib, os\n"
        "plots.save(plots.figures.new_figure(1, 1), 'p.png')\n"
        "print(os.environ['MPLBACKEND'], matplotlib.rcParams._get_backend_or_none())"
    )
    out, _ = python("-c", code, PYTHONPATH=str(ROOT), MPLBACKEND=backend)
    assert out.split() == [backend, kept] and Path("p.png").exists()
