"""Models that stand in for the workloads."""

import onnx
import onnx.parser
from onnx import numpy_helper

from benchmarks.models import stripped

CLASSIFIER = """
classifier (float[1, 3, 224, 224] input) => (float[1, 16] output) <int64[2] flat = {1, 16}> {
    features = Conv<strides = [8, 8]>(input, filters)
    rectified = Relu(features)
    pooled = GlobalAveragePool(rectified)
    output = Reshape(pooled, flat)
}"""
ENCODER = """
encoder (int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids) => (float[b, n, 256] output) {
    words = Gather(table, input_ids)
    output = MatMul(words, projection)
}"""
LAYER = "layer (float[rows, 64] x) => (float[rows, 64] y) { y = MatMul(x, weight) }"


def model_of(text: str, **shapes: tuple[int, ...]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(stripped.noise(name, shape) / 8, name))
    return onnx.shape_inference.infer_shapes(model)


def encoder() -> onnx.ModelProto:
    return model_of(ENCODER, table=(30522, 8), projection=(8, 256))
