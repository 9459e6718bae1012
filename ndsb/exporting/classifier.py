"""All that surrounds the network in an exported file. docs/reference/onnx.md describes the file."""

import dataclasses
import json
from typing import Any

import onnx
from onnx import helper

from ndsb import __version__
from ndsb.exporting.graph import Graph, Value
from ndsb.exporting.translation import translate
from ndsb.inference.predictor import SPREAD_OF_LOG_SIDE, TYPICAL_SIDE
from ndsb.model import Model
from ndsb.model.calibration import FeatureStatistics
from ndsb.networks.building import Network


def as_onnx(model: Model, network: Network) -> onnx.ModelProto:
    """From preprocessed pixels and sizes to what `ndsb predict --views 1` finds."""
    graph = Graph()
    inputs = [
        helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, ["batch", *model.preprocessing.shape]),
        helper.make_tensor_value_info("sizes", onnx.TensorProto.FLOAT, ["batch", 2]),
    ]
    images = graph.add("Mul", graph.cast("pixels", float), 1 / model.pixel_scale)
    sizes = graph.add("Div", graph.add("Log", graph.add("Div", "sizes", float(TYPICAL_SIDE))), SPREAD_OF_LOG_SIDE)
    logits, rows = translate(
        graph,
        {network.inputs.images: images, network.inputs.sizes: sizes},
        [network.prediction_logits, network.features],
    )
    probabilities = graph.add("Softmax", graph.add("Div", logits, float(model.temperature)), axis=1)
    features = _mean_of_views(graph, rows)
    outputs: dict[str, tuple[Value, list[Any]]] = {
        "probabilities": (_mean_of_views(graph, probabilities), ["batch", len(model.classes)]),
        "features": (features, ["batch", network.features.type.shape[1] or "features"]),
        "novelty": (_novelty(graph, features, model.statistics), ["batch"]),
    }
    file = graph.finish(inputs, outputs)
    file.producer_name, file.producer_version = "ndsb", __version__
    helper.set_model_props(file, {key: json.dumps(value) for key, value in _metadata(model).items()})
    return file


def _metadata(model: Model) -> dict[str, Any]:
    return {
        "classes": model.classes,
        "thresholds": model.calibration.thresholds.tolist() if model.calibration else [0.0] * len(model.classes),
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "temperature": model.temperature,
        "views": model.views,
        "category_ids": model.category_ids,
    }


def _batch_size(graph: Graph) -> Value:
    return graph.add("Shape", "pixels", end=1)


def _mean_of_views(graph: Graph, rows: Value) -> Value:
    """A network may make several views of the batch, one after another."""
    shape = graph.add("Concat", [-1], _batch_size(graph), graph.add("Shape", rows, start=1), axis=0)
    return graph.add("ReduceMean", graph.add("Reshape", rows, shape), [0], keepdims=0)


def _novelty(graph: Graph, features: Value, statistics: FeatureStatistics | None) -> Value:
    if statistics is None:
        return graph.add("Expand", 0.0, _batch_size(graph))
    points = graph.add("Unsqueeze", graph.add("MatMul", features, statistics.whitening), [1])
    distances = graph.add("ReduceL2", graph.add("Sub", points, statistics.centres), [2], keepdims=0)
    return graph.add("ReduceMin", distances, [1], keepdims=0)
