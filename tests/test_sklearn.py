"""The classes inside scikit-learn's tools, and the pixel range that a fit settles."""

import pickle

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from ann_mnist import ANN
from cnn_mnist import CNN
from jitdigits.errors import InputError, Notice
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

no_notice = pytest.mark.filterwarnings("error::jitdigits.errors.Notice")


@pytest.fixture(scope="module")
def flat(small):
    return [(images.reshape(len(images), -1), labels) for images, labels in small[::2]]


@pytest.fixture(scope="module")
def mlp(flat):
    return MLP().fit(*flat[0])


@no_notice
def test_pixels_that_count_to_sixteen():
    X, y = load_digits(return_X_y=True)
    with pytest.warns(Notice, match="0 to 16"):
        model = MLP().fit(X[:1200], y[:1200])
    model.save("m.npz")
    expected = MLP().fit(X[:1200] / 16, y[:1200]).predict_proba(X[1200:] / 16)
    for images in (
        X[1200:],
        X[1200:] / 16,
        X[1200:].astype(np.uint8),
        np.rint(X[1200:] * 255 / 16),
    ):
        assert_allclose(MLP.load("m.npz").predict_proba(images), expected, atol=1e-6)
    assert model.score(X[1200:], y[1200:]) > 0.9

    distances, _ = KNN(k=2).fit(X, y).kneighbors(X[0])  # no scale matters, so none is applied
    assert distances[0, 1] == pytest.approx(np.linalg.norm(X[1:] - X[0], axis=1).min())


@no_notice
def test_after_a_scaler(flat, mlp):
    (X, y), test = flat
    pipeline = make_pipeline(MinMaxScaler(), MLP()).fit(X, y)
    assert pipeline[0].transform(test[0]).max() > 100
    assert pipeline.score(*test) == pytest.approx(mlp.score(*test), abs=0.02)
    assert [pipeline.predict([x])[0] for x in test[0]] == pipeline.predict(test[0]).tolist()


@no_notice
def test_other_usual_scales_are_converted_or_named(flat, mlp):
    (X, y), (images, _) = flat
    expected = mlp.predict(images)
    assert_array_equal(mlp.predict(images / 255), expected)
    assert_array_equal(MLP().fit(X / 255, y).predict(images), expected)
    with pytest.warns(Notice, match="only 0 and 1"):
        assert_array_equal(mlp.predict(images // 128), mlp.predict(images // 128 * 255))
    with pytest.warns(Notice, match="only reach 15"):
        mlp.predict(images // 16)
    with pytest.warns(Notice, match="dark on light"):
        mlp.predict(255 - images)
    for wrong in (images * 2.0, images / 255 - 0.5, images * np.nan):
        with pytest.raises(InputError, match="0..(255|1)"):
            mlp.predict(wrong)
    with pytest.warns(Notice, match="from 0 to 3"):
        assert_array_equal(MLP().fit(X / 85, y).predict(images / 85), expected)


def test_a_single_image(small, mlp):
    image = small.test.images[0]
    for form in (image, image.ravel(), image.tolist(), image[..., None]):
        assert mlp.predict(form).tolist() == [7] and mlp.predict_proba(form).shape == (1, 10)


@no_notice
def test_calibration_wants_a_column_for_each_class(flat):
    train, test = flat
    assert CalibratedClassifierCV(SVM()).fit(*train).score(*test) > 0.8
    assert SVM().fit(*train).decision_function(test[0]).shape == (200, 10)
    pairs = SVM(decision_function_shape="ovo").fit(*train).decision_function(test[0])
    assert pairs.shape == (200, 45)


@pytest.mark.slow
def test_bagging_in_other_processes(flat):
    bag = BaggingClassifier(MLP(hidden=512, epochs=3, threads=1), 2, n_jobs=2, random_state=0)
    assert bag.fit(*flat[0]).score(*flat[1]) > 0.7


def test_a_data_frames_columns_are_checked(flat):
    (X, y), _ = flat
    frame = pandas.DataFrame(X, columns=[f"pixel{i}" for i in range(784)])
    KNN().fit(frame, y).save("m.npz")
    model = pickle.loads(pickle.dumps(KNN.load("m.npz")))
    assert model.feature_names_in_.tolist() == list(frame)
    assert_array_equal(model.predict(frame), model.predict(X))
    with pytest.raises(InputError, match="same order"):
        model.predict(frame[sorted(frame)])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@no_notice
def test_a_setting_waits_for_the_next_fit(flat):
    X, y = flat[0]
    with pytest.warns(Notice, match="k=25 takes effect at the next fit; until then it is 1"):
        assert KNN(k=1).fit(X, y).set_params(k=25).score(X, y) == 1
    assert SVM(gamma="scale").fit(X, y).set_params(threads=1).score(X, y) > 0.9


OWN_WORDS = "it is refused, but in our words about images, and the check wants scikit-learn's"
EXPECTED_FAILURES = {
    "check_complex_data": OWN_WORDS,
    "check_estimators_empty_data_messages": OWN_WORDS,
    "check_n_features_in_after_fitting": OWN_WORDS,
    "check_positive_only_tag_during_fit": OWN_WORDS,
    "check_requires_y_none": OWN_WORDS,
    "check_dtype_object": "a pixel that is no number is an InputError, not a TypeError",
    "check_estimators_unfitted": "NotFittedError is scikit-learn's own, and we never import it",
    "check_supervised_y_2d": "a column of labels is taken with no DataConversionWarning",
    "check_fit2d_predict1d": "one flat image is predicted, not refused",
}
WEIGHTED = {"check_class_weight_classifiers": "its data is negative, which no pixels are"}
OF_NETWORKS = WEIGHTED | {
    "check_dont_overwrite_parameters": "the public W and b end in no underscore",
    "check_sample_weight_equivalence_on_dense_data": "in SGD, repeated images make a longer epoch",
}
OF_SVM = WEIGHTED | {
    "check_non_transformer_estimators_n_iter": "the solver's steps are not kept as n_iter_"
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        MLP(hidden=20, lr=0.1),
        ANN(hidden=20, slope=1, lr=1, epochs=10, shuffle=True),
        CNN(layers="dense20-tanh", output="softmax", epochs=40, batch=8, lr=0.2),
        KNN(),
        SVM(C=10),
    ],
    ids=lambda model: model.method,
)
def test_check_estimator(model):
    expected = EXPECTED_FAILURES | {"knn": {}, "svm": OF_SVM}.get(model.method, OF_NETWORKS)
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    passed = {r["check_name"] for r in results if r["status"] == "passed"}
    assert len(passed) > 35 and passed.isdisjoint(expected)
