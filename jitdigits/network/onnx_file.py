"""Exporting a network to ONNX. The graph takes bytes, (n, height, width), and gives the scores."""

import json
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitdigits.classifier_file import probe_image
from jitdigits.errors import InputError
from jitdigits.features import refuse_features
from jitdigits.inputs.arrays import scaled_to_bytes
from jitdigits.inputs.style import BLACK_PAPER
from jitdigits.kernels import norm
from jitdigits.kernels.activations import ACTIVATIONS, Activation
from jitdigits.kernels.losses import LOSSES, Loss
from jitdigits.kernels.resampling import FLAT_VARIANCE
from jitdigits.network import layers
from jitdigits.network.weights import Weights
from jitdigits.settings import Settings
from jitdigits.support.files import PathLike, replacing
from jitdigits.support.outputs import check_suffix

OPSET, IR_VERSION = 17, 8  # of 2022, so that older runtimes open the file too
TOLERANCE = 0.002  # between the graph's scores and ours
PREPARED = "prepared"  # the graph's name for the bytes that the first layer gets
SIGMOIDS: Settings = {"activation": "sigmoid", "loss": "squared", "slope": 1.0}

Network = Any  # a Classifier that has Weights. base.py, which has that class, imports this file
LayerList = tuple[list[layers.Layer], str] | None  # and the name of the loss


def require_onnx() -> ModuleType:
    try:
        import onnx
    except ImportError:
        raise InputError("exporting needs the onnx package; run pip install onnx") from None
    return onnx


class Graph:
    """Calling it adds a node, and returns the name of its output. Numbers become constants."""

    def __init__(self) -> None:
        self.onnx = require_onnx()
        self.nodes: list[Any] = []
        self.constants: list[object] = []

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def dense(self, x: str, W: np.ndarray, b: np.ndarray) -> str:
        return self("Gemm", self("Flatten", x), W, b, transB=1)

    def activation(self, x: str, name: str, entry: Activation) -> str:
        return self(_operator(f"the activation {name}", entry), x, alpha=entry.onnx_alpha)

    def output(self, x: str, name: str, entry: Loss) -> str:
        return self(_operator(f"the output of the loss {name}", entry), x)

    def layer(self, x: str, layer: layers.Layer, weights: Weights) -> str:
        """x is (images, channels, height, width) or, after a dense layer, (images, units)."""
        W, b = weights.W[layer.n], weights.b[layer.n]
        if isinstance(layer, layers.Dense):
            return self.dense(x, W, b)
        if isinstance(layer, layers.Dropout):
            return x
        if isinstance(layer, layers.ActivationLayer):
            return self.activation(x, layer.word, ACTIVATIONS[layer.word])

        x = self("Reshape", x, [-1, *layer.source])
        if isinstance(layer, layers.Convolution):
            return self("Conv", x, W, b)
        if isinstance(layer, layers.Padding):
            before, after = layer.margin, layer.target[1] - layer.source[1] - layer.margin
            return self("Pad", x, [0, 0, before, before, 0, 0, after, after])
        if isinstance(layer, layers.MaxPool):
            operator = "AveragePool" if isinstance(layer, layers.MeanPool) else "MaxPool"
            return self(operator, x, kernel_shape=[layer.size] * 2, strides=[layer.size] * 2)
        if isinstance(layer, layers.BatchNorm):
            inputs = W, b, *weights.statistics_[layer.n]
            return self("BatchNormalization", x, *inputs, epsilon=float(norm.EPSILON))
        raise InputError(f"the layer {layer.word} has no ONNX form; add one in onnx_file.py")


def write(network: Network, path: PathLike, layer_list: LayerList) -> None:
    network._require_fitted()
    refuse_features(network.settings_, "an ONNX file")
    require_onnx()
    check_suffix("--onnx", path)
    white = network.white_ if network.white_ > 1 else 255  # a byte cannot count from 0 to 1
    model = _model(network, white, layer_list)
    _check(model, network, white)
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _check(model: Any, network: Network, white: float) -> None:
    """The graph's operators are ONNX's own, so an edit to a kernel cannot reach them.

    Its deskewing may round a pixel the other way. So its two halves are compared with ours apart.
    """
    from onnx.reference import ReferenceEvaluator

    images = np.rint(_probes(network) * (white / 255)).clip(0, white).astype(np.uint8)
    pixels, scores = ReferenceEvaluator(model).run([PREPARED, "scores"], {"images": images})
    ours = network.deskewed(scaled_to_bytes(images, white))
    is_prepared_alike = np.abs(pixels[:, 0] - ours).max() <= 1
    our_scores = network.scores(pixels[:, 0].astype(np.uint8))
    if not (is_prepared_alike and np.allclose(scores, our_scores, atol=TOLERANCE)):
        raise InputError("the exported network would give other answers; undo the edit to a kernel")


def _probes(network: Network) -> np.ndarray:
    """Ink all over, and two slanted strokes beside the middle, which deskewing has to move."""
    (height, width), (paper, full_ink) = network.image_shape_, network.paper_
    v, u = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    strokes = [(1 - 3 * abs(u - side * (0.2 + 0.4 * v))) * (1 + side * v) / 2 for side in (1, -1)]
    ink = np.array([probe_image(network.image_shape_)[0] / 255, *strokes]).clip(0, 1)
    return paper + ink * (full_ink - paper)


def _model(network: Network, white: float, layer_list: LayerList) -> Any:
    node, (height, width) = Graph(), network.image_shape_
    helper, types = node.onnx.helper, node.onnx.TensorProto
    x = node("Unsqueeze", node("Cast", "images", to=types.FLOAT), [1])  # (n, 1, height, width)
    if white != 255:
        x = node("Round", node("Clip", node("Mul", x, 255 / white), 0.0, 255.0))
    deskew = network.settings_["deskew"]
    if deskew and (paper := network.paper_) != BLACK_PAPER:
        x = node("Mul", node("Sub", x, float(paper.level)), paper.gain)
        x = node("Round", node("Clip", x, 0.0, 255.0))
    if deskew:
        _deskewed(node, x, height, width)
    node.nodes[-1].output[0] = PREPARED  # whichever of those steps came last
    _add_scores(network, node, node("Div", PREPARED, 255.0), layer_list)
    node.nodes[-1].output[0] = "scores"

    images = helper.make_tensor_value_info("images", types.UINT8, ["n", height, width])
    scores = helper.make_tensor_value_info("scores", types.FLOAT, ["n", len(network.classes_)])
    model = helper.make_model(
        helper.make_graph(node.nodes, network.method, [images], [scores], node.constants),
        producer_name="jitdigits",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    helper.set_model_props(model, {"classes": json.dumps(network.classes_.tolist())})
    return model


def _add_scores(network: Network, node: Graph, x: str, layer_list: LayerList) -> str:
    """From the scaled images on. A dense network that lacks these settings has only sigmoids."""
    if layer_list:
        all_layers, loss_name = layer_list
        for layer in all_layers:
            x = node.layer(x, layer, network)
        return node.output(x, loss_name, LOSSES[loss_name])
    fitted = SIGMOIDS | network.settings_
    for n, (W, b) in enumerate(zip(network.W, network.b, strict=True)):
        if n:
            x = node.activation(x, fitted["activation"], ACTIVATIONS[fitted["activation"]])
        x = node.dense(x, W * fitted["slope"], b * fitted["slope"])
    return node.output(x, fitted["loss"], LOSSES[fitted["loss"]])


def _operator(name: str, entry: Activation | Loss) -> str:
    if not entry.onnx:
        raise InputError(f"{name} has no ONNX operator; name one as `onnx` in its entry")
    return entry.onnx


def _deskewed(node: Graph, x: str, height: int, width: int) -> str:
    """As kernels/resampling.py does it. v and u are each pixel's place, from the middle."""
    v, u = np.ogrid[:height, :width]
    v, u = v - (height - 1) / 2, u - (width - 1) / 2
    mass = node("Max", node("ReduceSum", x, [2, 3]), 1.0)

    def mean(values: ArrayLike) -> str:
        return node("Div", node("ReduceSum", node("Mul", x, values), [2, 3]), mass)

    centre_v, centre_u = mean(v), mean(u)
    down, across = node("Sub", v, centre_v), node("Sub", u, centre_u)
    variance, covariance = mean(node("Mul", down, down)), mean(node("Mul", down, across))
    slant = node("Clip", node("Div", covariance, node("Max", variance, FLAT_VARIANCE)), -1.0, 1.0)
    slant = node("Where", node("Greater", variance, FLAT_VARIANCE), slant, 0.0)

    # GridSample wants each pixel's source as (across, down), from -1 to 1 over the image.
    source_u = node("Add", node("Add", centre_u, u), node("Mul", slant, v))
    source_v = node("Add", centre_v, v + 0 * u)
    places = node("Concat", source_u, source_v, axis=1)  # (n, 2, height, width)
    grid = node("Mul", node("Transpose", places, perm=[0, 2, 3, 1]), [2 / width, 2 / height])
    return node("Floor", node("Add", node("GridSample", x, grid), 0.5))
