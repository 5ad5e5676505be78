import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import twins
from helpers import random_images, slow
from jitdigits import augmentation
from jitdigits.augmentation import Augmentation
from jitdigits.engine import compiled
from jitdigits.inputs.style import Paper
from jitdigits.kernels.resampling import resample
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM


@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.sampled_from([0, 0.3, 1]))
def test_warp_follows_its_twin(height, width, deskew, density):
    X, _ = random_images(height, 3, (height, width), density=density)
    rng = np.random.default_rng(width)
    maps = (np.eye(2, 3) + rng.normal(0, 0.3, (3, 2, 3))).astype(np.float32)
    fields = rng.normal(0, 2, (4, height, width)).astype(np.float32)
    picks, out = rng.integers(4, size=(3, 2)), np.empty_like(X)
    outside = 25 * (height - 1) % 256
    compiled(resample)(X, deskew, maps, fields, picks, outside, out)
    for s in range(3):
        assert_allclose(
            out[s], twins.resampled(X[s], deskew, maps[s], *fields[picks[s]], outside), atol=0.51
        )


def test_deskewing_stands_a_slanted_line_up():
    line = np.zeros((1, 15, 15), np.uint8)
    line[0, range(1, 10), range(4, 13)] = 255
    assert np.argwhere(augmentation.deskew(line, 1)[0]).tolist() == [[y, 7] for y in range(3, 12)]


def test_flip_mirrors_about_half_of_the_images():
    X, _ = random_images(0, 400, (5, 6))
    flip = augmentation.Augmentation((5, 6), {"flip": True}, np.random.default_rng(0))
    flipped = flip(X, np.arange(400))
    mirrored, same = ((flipped == x).all(axis=(1, 2)) for x in (X[:, :, ::-1], X))
    assert (mirrored ^ same).all() and 160 < mirrored.sum() < 240


@pytest.mark.parametrize(
    "make",
    [slow(lambda: MLP(rotate=8, epochs=2)), KNN, slow(lambda: SVM(virtual=1))],
    ids=["mlp", "knn", "svm"],
)
def test_deskewing_is_the_same_on_light_paper(small, make):
    (X, y), U = small.train.take(slice(200)), small.test.images
    light = make().set_params(deskew=True).fit(255 - X, y)
    light.save("m.npz")
    expected = make().set_params(deskew=True).fit(X, y)._confidences(U)
    assert_array_equal(type(light).load("m.npz")._confidences(255 - U), expected)


def test_light_paper_in_gradients_onnx_and_augmentation(small):
    X, y = small.train.take(slice(100))
    dark, light = (MLP(deskew=True, epochs=1).fit(images, y) for images in (X, 255 - X))
    assert_allclose(light.input_gradient(255 - X, y), -dark.input_gradient(X, y), atol=1e-6)
    light.to_onnx("m.onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    [scores] = onnxruntime.InferenceSession("m.onnx").run(None, {"images": 255 - X})
    assert_allclose(scores, dark.predict_proba(X), atol=0.002)
    augmentation = Augmentation((28, 28), {"rotate": 30}, np.random.default_rng(0), Paper(240, 0))
    assert (augmentation(np.full((5, 28, 28), 240, np.uint8), np.arange(5)) == 240).all()
