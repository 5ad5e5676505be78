"""What students do to a copy of mlp_mnist.py, beside the same mathematics in float64 NumPy."""

import importlib.util
import itertools
import pickle
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import twins
from cnn_mnist import CNN
from helpers import FIXTURES, ROOT, assert_refused, edit, go_on, random_images, slow
from jitdigits.errors import InputError, KernelError, Notice
from jitdigits.network import layers
from jitdigits.network.per_sample import PerSampleTrainer
from mlp_mnist import MLP

X, y = random_images(0, 75, (5, 7))
HIDDEN = 40  # wide enough for groups
SETTINGS = {
    "sgd": {},
    "momentum": {"momentum": 0.8},
    "adam": {"optimizer": "adam", "batch": 8, "lr": 0.003},
    "shift": {"shift": 0.2},
}
SOFT = np.random.default_rng(0).dirichlet([1, 1, 1], 75)
FEEDBACK = np.random.default_rng(1).normal(size=(3, HIDDEN))

# Lines of the script.
CONSTANTS = "SHORTCUTS = {"
PIXELS = "scaled_pixels(images, order, s, x)"
RELU, RELU_BACKWARD = "relu(z[n], a[n])", "relu_backward(z[n], da[n], dz[n])"
OUTPUT_BACKWARD = "softmax_cross_entropy_backward(a[-1], label, dz[-1])"
AFTER_THE_STEP = "update_own(own, batch, s, lr)"
INITIAL = "        for W in self.W:"
DRAWN = "                order = self.drawn_by_weight"

copies = itertools.count()


def script(*edits, source="mlp_mnist.py"):
    """A copy with these edits, imported."""
    name = f"experiment{next(copies)}"
    Path(f"{name}.py").write_bytes((ROOT / source).read_bytes())
    for old, new in edits:
        edit(f"{name}.py", old, new)
    spec = importlib.util.spec_from_file_location(name, Path(f"{name}.py").resolve())
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def above(line, text):
    return line, f"{text}\n{line}"


def declaring(*words):
    return above(INITIAL, f"        self.own.declare({', '.join(words)})")


class Twin:
    """The unedited mathematics. `p` holds W1, W2, b1, b2 and any learnt own array."""

    rates = (1, 1, 1, 1, 1)
    steps_for_an_image = 1

    def input(self, seen, order, s):
        return seen[order[s]]

    def target(self, order, s):
        return np.eye(3)[y[order[s]]]

    def activate(self, z, p):
        """The activations, and what turns their gradient into that of z and of any own array."""
        return np.maximum(z, 0), lambda da: [da * (z > 0)]

    def gradients(self, p, x, target):
        a, backward = self.activate(p[0] @ x + p[2], p)
        d2 = twins.softmax(p[1] @ a + p[3]) - target
        d1, *own = backward(self.feedback(p).T @ d2)
        return [np.outer(d1, x), np.outer(d2, a), d1, d2, *own]

    def feedback(self, p):
        return p[1]

    def after_an_image(self, p, epoch):
        pass

    def train(self, p, model, seen_by_epoch):
        states, t = [np.zeros((2, *part.shape)) for part in p], 0
        for epoch, seen in enumerate(seen_by_epoch):
            order, sums = np.random.default_rng([0, 1 + epoch]).permutation(75), [0] * len(p)
            for s in range(75):
                for _ in range(self.steps_for_an_image if model.batch == 1 else 1):
                    found = self.gradients(p, self.input(seen, order, s), self.target(order, s))
                    sums = [total + g for total, g in zip(sums, found, strict=True)]
                    if (s + 1) % model.batch == 0 or s == 74:
                        t += 1
                        for w, total, state, rate in zip(p, sums, states, self.rates, strict=False):
                            rule = rate * model.lr, model.optimizer, model.momentum
                            twins.optimiser_step(w, total / (s % model.batch + 1), state, t, *rule)
                        sums = [0] * len(p)
                self.after_an_image(p, epoch)


def twin(**members):
    return type("Edited", (Twin,), members)()


def max_norm(_, p, epoch):
    p[0] *= np.minimum(1, 0.5 / np.linalg.norm(p[0], axis=1, keepdims=True))


def pruned(_, p, epoch):
    p[0][:, : 30 * epoch] = 0


def prelu(_, z, p):
    slopes = np.where(z > 0, 1, p[4])
    return slopes * z, lambda da: [da * slopes, da * np.minimum(z, 0)]


def layer_norm(_, z, p):
    deviation = np.sqrt(z.var() + 1e-5)
    n = (z - z.mean()) / deviation

    def backward(da):
        dn = da * (n * p[4] > 0) * p[4]
        return [(dn - dn.mean() - n * np.mean(dn * n)) / deviation, da * (n * p[4] > 0) * n]

    return np.maximum(n * p[4], 0), backward


def skipping(_, z, p):
    return np.maximum(z, 0) + z, lambda da: [da * (z > 0) + da]


class Experiment(NamedTuple):
    edits: list
    twin: Twin
    is_tuned: bool
    has_input_gradient: bool = True


NORMED = "normed = (z[n] - z[n].mean()) / np.sqrt(z[n].var() + 1e-5)"
EXPERIMENTS = {
    "own x": Experiment(
        [(PIXELS, "x = images[order[s]].astype(np.float32) / np.float32(255)")], Twin(), False
    ),
    "max-norm": Experiment(
        [
            (
                AFTER_THE_STEP,
                "for row in W[0]:\n            row *= min(1, 0.5 / np.sqrt(np.sum(row**2)))",
            )
        ],
        twin(after_an_image=max_norm),
        False,
    ),
    "a slower first layer": Experiment(
        [
            ("x, dz[0], lr)  #", "x, dz[0], lr * np.float32(0.1))  #"),
            ("batch, 0, s, lr)", "batch, 0, s, lr * np.float32(0.1))"),
        ],
        twin(rates=(0.1, 1, 0.1, 1)),
        True,
    ),
    "distillation": Experiment(
        [
            above(CONSTANTS, f"SOFT = np.array({SOFT.tolist()})"),
            ("masks: Masks, label: int)", "masks: Masks, target)"),
            (OUTPUT_BACKWARD, "dz[-1][:] = a[-1] - target"),
            ("buffers, masks, label)", "buffers, masks, SOFT[order[s]])"),
        ],
        twin(target=lambda _, order, s: SOFT[order[s]]),
        True,
        False,
    ),
    "mixup": Experiment(
        [(PIXELS, f"{PIXELS}\n        x[:] = 0.7 * x + 0.3 * images[order[s - 1]] / 255")],
        twin(input=lambda _, seen, order, s: 0.7 * seen[order[s]] + 0.3 * seen[order[s - 1]]),
        False,
    ),
    "feedback alignment": Experiment(
        [
            above(CONSTANTS, f"FEEDBACK = np.array({FEEDBACK.tolist()}, np.float32)"),
            ("matvec_backward(W[n + 1],", "matvec_backward(FEEDBACK,"),
        ],
        twin(feedback=lambda *_: FEEDBACK),
        True,
        False,
    ),
    "pruning": Experiment(
        [
            declaring('"mask"', "np.ones(self.W[0].shape, bool)"),
            (AFTER_THE_STEP, "W[0][:] = W[0] * own.mask"),
            above(DRAWN, "                self.own.mask[:, : 30 * epoch] = False"),
        ],
        twin(after_an_image=pruned),
        False,
    ),
    "a function called dropout": Experiment(
        [
            above(CONSTANTS, "@njit\ndef dropout(mask, a):\n    a[::2] = 0"),
            (RELU, f"{RELU}; dropout(None, a[n])"),
            (RELU_BACKWARD, f"{RELU_BACKWARD}; dropout(None, dz[n])"),
        ],
        twin(activate=lambda _, z, p: Twin().activate(z * (np.arange(HIDDEN) % 2), p)),
        True,
    ),
    "prelu": Experiment(
        [
            declaring('"slopes"', "np.full(len(self.b[0]), 0.25)", "learnt=True"),
            (RELU, "a[n][:] = np.where(z[n] > 0, z[n], own.slopes * z[n])"),
            (
                RELU_BACKWARD,
                "dz[n][:] = np.where(z[n] > 0, da[n], own.slopes * da[n])\n"
                "        own.dslopes[:] = da[n] * np.minimum(z[n], 0)",
            ),
        ],
        twin(activate=prelu),
        True,
    ),
    "layer norm": Experiment(
        [
            declaring('"gain"', "np.ones(len(self.b[0]))", "learnt=True"),
            (RELU, f"{NORMED}; a[n][:] = np.maximum(normed * own.gain, 0)"),
            (
                RELU_BACKWARD,
                f"{NORMED}; dy = da[n] * (a[n] > 0); dn = dy * own.gain\n"
                "        own.dgain[:] = dy * normed\n"
                "        dz[n][:] = dn - dn.mean() - normed * np.mean(dn * normed)\n"
                "        dz[n][:] /= np.sqrt(z[n].var() + 1e-5)",
            ),
        ],
        twin(activate=layer_norm),
        True,
    ),
    "a skip connection": Experiment(
        [
            (RELU, f"{RELU}; a[n][:] += z[n]"),
            (RELU_BACKWARD, f"{RELU_BACKWARD}; dz[n][:] += da[n]"),
        ],
        twin(activate=skipping),
        True,
    ),
    "images that no group expects": Experiment(
        [(PIXELS, "scaled_pixels(images, order, s - s % 3, x)")],
        twin(input=lambda _, seen, order, s: seen[order[s - s % 3]]),
        True,
    ),
    "two steps for an image": Experiment(
        [
            (
                "for s in range(first, end):",
                "twice = batch is None or rates[0] > 0.005\n"
                "    for s in np.arange(first, end).repeat(2 if twice else 1):",
            ),
            (PIXELS, f"if losses[s] == 0:\n            {PIXELS}"),
        ],
        twin(steps_for_an_image=2),
        True,
    ),
}
QUICK = {("prelu", "adam"), ("max-norm", "adam"), ("images that no group expects", "sgd")}


def parameters(model):
    own = [getattr(model.own, name) for name in model.own._learnt]
    return [part.astype(np.float64) for part in (*model.W, *model.b, *own)]


@pytest.mark.filterwarnings("ignore:.*chance level")
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, [flags]) for name, flags in sorted(QUICK)]
    + [slow(name, list(SETTINGS)) for name in EXPERIMENTS],
    ids=str,
)
def test_an_edited_script_does_what_it_says(monkeypatch, name, settings):
    edits, mathematics, is_tuned, has_input_gradient = EXPERIMENTS[name]
    Edited, seen, run = script(*edits).MLP, [], PerSampleTrainer.run
    monkeypatch.setattr(
        PerSampleTrainer, "run", lambda *args: seen.append(args[1] / 255) or run(*args)
    )
    for flags in settings:
        model, seen[:] = Edited(hidden=HIDDEN, epochs=2, **SETTINGS[flags]), []
        model._initialise(X, y)
        expected = parameters(model)
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always")
            model.fit(X, y)
        assert any("slower plain code" in str(n.message) for n in notices) != is_tuned
        mathematics.train(expected, model, seen)
        for ours, theirs in zip(parameters(model), expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-4, err_msg=flags)
    if len(settings) == 1:
        return

    W1, W2, b1, b2 = expected[:4]
    a, backward = mathematics.activate(W1 @ X[0].ravel() / 255 + b1, expected)
    assert_allclose(model.activations(X[:1])[0][0], a, atol=1e-3)
    if has_input_gradient:
        dz = backward(W2.T @ (twins.softmax(W2 @ a + b2) - np.eye(3)[y[0]]))[0]
        assert_allclose(model.input_gradient(X[:1], y[:1]).ravel(), W1.T @ dz, atol=1e-3)
    else:
        with pytest.raises(InputError, match="backward"):
            model.input_gradient(X, y)


@pytest.mark.parametrize("settings", [{"shift": 0.02}, {"deskew": True, "class_weight": {3: 9}}])
def test_an_image_keeps_its_place_under_every_flag(monkeypatch, small, settings):
    (images, labels), given, run = small.train, [], PerSampleTrainer.run
    monkeypatch.setattr(PerSampleTrainer, "run", lambda *args: given.append(args) or run(*args))
    model = MLP(epochs=1, **settings).fit(images, labels)
    [(_, seen, own_labels, order, _, _)] = given
    plain = model.deskewed(images).reshape(600, -1).astype(float)
    distances = np.square(plain).sum(axis=1) - 2.0 * seen @ plain.T
    assert np.mean(distances.argmin(axis=1) == np.arange(600)) > 0.97
    assert_array_equal(own_labels, labels)
    assert (np.mean(labels[order] == 3) > 0.4) == ("class_weight" in settings)


@pytest.mark.slow
def test_own_arrays_are_saved_resumed_pickled_and_checked(cli):
    edits = [*EXPERIMENTS["prelu"].edits, declaring('"count"', "[0]")]
    module = script(*edits, (AFTER_THE_STEP, f"{AFTER_THE_STEP}; own.count[0] += 1"))
    settings = {"hidden": HIDDEN, **SETTINGS["adam"]}
    whole = module.MLP(epochs=2, **settings).fit(X, y)
    module.MLP(epochs=1, **settings).fit(X, y).save("m.npz")
    resumed = go_on(pickle.loads(pickle.dumps(module.MLP.load("m.npz"))), X, y, epochs=2)
    assert_array_equal(resumed.own.slopes, whole.own.slopes)
    assert resumed.own.count.tolist() == [150] and np.ptp(whole.own.slopes) > 0.01
    tuned = module.MLP(epochs=0, **settings).fit(X // 2, y, start_from=whole)
    assert_array_equal(tuned.own.slopes, whole.own.slopes)
    whole.own.slopes = 0
    assert whole.activations(X)[0].min() == 0

    with pytest.raises(InputError, match="m.npz: .* another forward pass"):
        MLP.load("m.npz")
    MLP(hidden=HIDDEN, epochs=1).fit(X, y).save("plain.npz")
    with pytest.raises(InputError, match="(?s)plain.npz: .*slopes"):
        module.MLP.load("plain.npz")

    status, out, _ = cli(module, "--check-gradients")
    assert status == 0 and "own.slopes" in out
    wrong = script(*edits, ("da[n] * np.minimum(z[n], 0)", "da[n] * z[n]"))
    status, _, err = cli(wrong, "--check-gradients")
    assert status == 1 and "own.slopes is wrong" in err


@pytest.mark.slow
def test_the_ann_takes_own_arrays_too(cli):
    hidden, slope = "    sloped_sigmoid(z[0], h)", "sigmoid_backward(h, dh, d1)"
    module = script(
        above("        for values in", '        self.own.declare("shift", [0.5], learnt=True)'),
        above(hidden, "    z[0][:] += own.shift[0]"),
        (slope, f"{slope}; own.dshift[0] = d1.sum()"),
        source="ann_mnist.py",
    )
    assert cli(module, "--check-gradients")[0] == 0


@pytest.mark.parametrize("change", ["MASK[:, :30] = 0", slow("globals()['MASK'] = 0 * MASK")])
def test_a_global_that_numba_has_frozen_stops_the_run(change):
    module = script(
        above(CONSTANTS, f"MASK = np.ones(({HIDDEN}, 35), np.float32)"),
        (AFTER_THE_STEP, "W[0][:] = W[0] * MASK"),
        above(DRAWN, f"                if epoch: {change}"),
    )
    with pytest.warns(Notice), pytest.raises(KernelError, match="MASK has changed.*own arrays"):
        module.MLP(hidden=HIDDEN, epochs=2).fit(X, y)
    if "globals" in change:
        return
    with pytest.warns(Notice):  # the next fit has the array as it is now
        assert not module.MLP(hidden=HIDDEN, epochs=1).fit(X, y).W[0][:, :30].any()


@pytest.mark.slow
def test_random_numbers_follow_the_seed_and_a_print_happens_once(capsys):
    module = script(
        (RELU, f"{RELU}; a[n][:] *= np.random.rand()"),
        (OUTPUT_BACKWARD, f"{OUTPUT_BACKWARD}; print('backward')"),
    )
    images, labels = random_images(0, 1100, (28, 28))  # enough for a second thread to start
    models = [module.MLP(epochs=2, threads=n).fit(images, labels) for n in (1, 2)]
    assert capsys.readouterr().out.count("backward") == 4 * 1100
    module.MLP(epochs=1).fit(images, labels).save("m.npz")
    models.append(go_on(module.MLP.load("m.npz"), images, labels, epochs=2))
    for model in models[1:]:
        assert_array_equal(model.W[0], models[0].W[0])
        assert_array_equal(model.predict_proba(images), models[0].predict_proba(images))


@pytest.mark.slow
def test_the_cnns_random_numbers_follow_the_seed_too(monkeypatch):
    noise = "@njit\ndef noisy(z, a):\n    a[:] = z * np.random.rand()"
    entry = layers.Activation(script(above(CONSTANTS, noise)).noisy, layers.ACTIVATIONS["relu"][1])
    monkeypatch.setitem(layers.LAYERS, "noisy", lambda shape: layers.ActivationLayer(entry, shape))
    first, second = (
        CNN(layers="conv2x3-noisy", batch=64, epochs=2, threads=n).fit(X, y) for n in (1, 2)
    )
    assert_array_equal(first.W[0], second.W[0])
    first.save("m.npz")
    monkeypatch.delitem(layers.LAYERS, "noisy")
    with pytest.raises(InputError, match="--layers .*noisy.*the edited script that trained it"):
        CNN.load("m.npz")


def test_a_line_says_that_an_option_of_njit_does_not_count():
    module = script(("@njit\ndef forward", "@njit(parallel=True)\ndef forward"))
    with pytest.warns(Notice, match=r"@njit\(parallel=True\) does not count"):
        module.MLP(hidden=HIDDEN, epochs=1).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((RELU_BACKWARD, "matvec_backward(W[n], dz[n], np.zeros(35, np.float32))"), "engine plain"),
        ((AFTER_THE_STEP, "if s == 9:\n            matvec(W[1], z[1], b[1], a[1])"), "shapes"),
        (above("                seen = ", "                order = order + 1"), "order of whole"),
    ],
)
def test_what_no_stand_in_was_made_for_stops_the_run(change, words):
    with pytest.raises(InputError, match=words):
        script(change).MLP(hidden=HIDDEN, epochs=1).fit(X, y)


def test_a_copy_of_an_earlier_script_points_to_the_changelog(cli, small_folder):
    old = script(source=FIXTURES / "format4" / "mlp_mnist_copy.py")
    MLP(epochs=0).fit(X, y).save("m.npz")
    for flags in ["--data", small_folder], ["--check-gradients"], ["--load", "m.npz"]:
        assert_refused(cli(old, *flags), "CHANGELOG.md")
