"""What a network keeps from call to call must never outlive a change to its weights or code."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

import mlp_mnist
from cnn_mnist import CNN
from helpers import random_images
from jitdigits.errors import InputError, Notice
from jitdigits.kernels import conv
from jitdigits.network import layers
from mlp_mnist import MLP

X, y = random_images(0, 60, (9, 11))
networks = pytest.mark.parametrize(
    "new", [lambda: MLP(epochs=1), lambda: CNN(layers="conv3x3-norm-relu", epochs=1)]
)


def afresh(model):
    return pickle.loads(pickle.dumps(model))


@networks
def test_one_image_gets_the_answer_that_it_gets_among_others(new):
    model = new().fit(X, y)
    alone = [model.predict_proba(x)[0] for x in X]
    assert_allclose(alone, model.predict_proba(X), atol=1e-6)  # whose sums have another order
    assert_array_equal(afresh(model).predict_proba(X[9])[0], alone[9])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.vstack(list(pool.map(model.predict_proba, X))), alone)


@networks
def test_a_change_reaches_the_next_call_on_one_image(new, few):
    model, image = new().set_params(deskew=True).fit(*few.train), few.test.images[:1]

    def after_a_shortcut():
        model.predict(image), model.predict(image)
        assert model._cache.shortcut(model, image) is not None
        return model.predict_proba(image)

    before = after_a_shortcut()
    assert_allclose(before[0], model.predict_proba(few.test.images)[0], atol=1e-6)
    model.W[-1][0] += 0.1
    assert model.predict_proba(image)[0, 0] != before[0, 0]
    before = after_a_shortcut()
    model.W = [2 * W.astype(float) for W in model.W]
    assert_array_equal(model.predict_proba(image), afresh(model).predict_proba(image))
    assert (after_a_shortcut() != before).any()
    for odd, words in (255 - image, "invert them"), (image // 16, "only reach"):
        with pytest.warns(Notice, match=words):
            model.predict(odd)
    with pytest.warns(Notice, match="lr=0.5 takes effect"):
        model.set_params(lr=0.5).predict(image)
    model.set_params(lr=model.settings_["lr"])
    after_a_shortcut()
    model.W[0].flat[0] = np.inf  # of a pixel that is 0
    with pytest.raises(InputError, match="NaN"):
        model.predict(image)


@networks
def test_an_edit_in_place_takes_effect(new):
    model = new().fit(X, y)
    for array in (*model.W, *model.b, *model.statistics_.values()):
        before = model.predict_proba(X)
        array.flat[len(array.flat) // 2] += 0.5
        assert (model.predict_proba(X) != before).any()
        assert_array_equal(model.predict_proba(X), afresh(model).predict_proba(X))
    model.W[0].flat[-1] = np.nan
    with pytest.raises(InputError, match="NaN"):
        model.predict(X[:1])


@networks
def test_partial_fit_goes_on_as_a_model_from_a_file_does(new):
    model = new().fit(X, y)
    for size, lr in (20, 0.01), (20, 0.01), (20, 0.02), (33, 0.02):
        model.set_params(lr=lr).W[-1][0] *= 0.5
        other = afresh(model).partial_fit(X[:size], y[:size])
        assert_array_equal(model.partial_fit(X[:size], y[:size]).W[0], other.W[0])
        assert model.history_[-1]["gradient_norms"] == other.history_[-1]["gradient_norms"]


@njit
def doubled(z, a):
    for j in range(len(z)):
        a[j] = 2 * max(z[j], 0)


def test_a_kernel_that_is_replaced_between_two_calls_takes_effect(monkeypatch):
    model = MLP(epochs=1).fit(X, y)
    before, one = model.activations(X)[0], [model.predict_proba(X[0]) for _ in range(2)][1]
    monkeypatch.setattr(mlp_mnist, "relu", doubled)
    assert (model.predict_proba(X[0]) != one).all()
    assert_allclose(model.activations(X)[0], 2 * before)


@pytest.mark.parametrize("owner", [conv, layers.Convolution])
def test_so_does_a_layers_pass(monkeypatch, owner):
    model = CNN(layers="conv3x3-norm-relu", epochs=1).fit(X, y)
    assert np.ptp(model.predict_proba(X), axis=0).all()
    if owner is conv:
        monkeypatch.setattr(conv, "conv_forward", lambda x, W, b, z: z.fill(1))
    else:
        monkeypatch.setattr(owner, "forward", lambda layer: layer.y.fill(1))
    assert not np.ptp(model.predict_proba(X), axis=0).any()


@networks
def test_a_model_is_freed_without_the_collector(new):
    model = new().fit(X, y).partial_fit(X, y)
    model.predict(X)
    gc.collect()  # what compiling has left
    model, left = None, weakref.ref(model)
    assert left() is None
