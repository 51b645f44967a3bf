"""Stripped models, the files that are filled from them, and the check of a result against a sketch."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.harness.reference import (
    SKETCH_BUCKETS,
    Expected,
    Reference,
    count_sketch,
    expected_output,
    relative_error,
)
from benchmarks.models import files, stripped
from benchmarks.models.workloads import GROUPS, groups_among
from tests.benchmarks.tiny_models import CLASSIFIER, LAYER, encoder, model_of


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(files.FOLDER_VARIABLE, str(tmp_path))


def test_seeded_weights_come_back_although_the_exporter_transposed_and_scaled_them():
    parameter = stripped.noise("linear.weight", (70, 64))
    exported = (parameter * np.arange(1, 71, dtype=np.float32)[:, None]).T
    model = model_of(LAYER)
    model.graph.initializer.append(numpy_helper.from_array(exported, "weight"))
    stripped.strip_seeded(model, {"linear.weight": parameter})
    assert model.ByteSize() < exported.nbytes / 10
    stripped.fill(model)
    np.testing.assert_allclose(numpy_helper.to_array(model.graph.initializer[0]), exported, rtol=1e-5)


def test_a_large_model_has_the_same_weights_as_external_data(monkeypatch):
    model = encoder()
    stripped.strip_trained(model, keep={"projection"})
    files.save_stripped("hub-minilm", model)
    monkeypatch.setattr(files, "EMBEDDED_WEIGHT_BYTES", 1000)
    file = files.filled_model("hub-minilm")
    assert file.stat().st_size < 1000
    stripped.fill(model)
    for external, embedded in zip(onnx.load(file).graph.initializer, model.graph.initializer, strict=True):
        np.testing.assert_array_equal(numpy_helper.to_array(external), numpy_helper.to_array(embedded))


def test_a_model_in_float16_keeps_its_ends_and_its_angles_in_float32():
    graph = """rotary (int64[64, 64] positions) => (float[64, 64] y) <float rate = {0.7}> {
        [widen] p = Cast<to = 1>(positions)  [scale] angles = Mul(p, rate)  [turn] x = Sin(angles)
        [project] y = MatMul(x, weight) }"""
    model = model_of(graph, weight=(64, 64))
    stripped.strip_trained(model)
    files.save_stripped("rotary", model)
    full, half = (files.filled_model("rotary", half) for half in (False, True))
    assert half.stat().st_size < 0.6 * full.stat().st_size
    inputs = {"positions": np.arange(64 * 64).reshape(64, 64)}
    assert 0 < relative_error(Reference(half)(inputs), Reference(full)(inputs)) < 1e-3


def test_an_expected_output_is_computed_once_for_each_export(monkeypatch):
    model = model_of(CLASSIFIER, filters=(16, 3, 8, 8))
    files.save_stripped("resnet50", model)
    first = expected_output("resnet50")
    with monkeypatch.context() as patch:
        patch.delattr(files, "filled_model")
        np.testing.assert_array_equal(expected_output("resnet50").sketch, first.sketch)
    stripped.strip_trained(model)
    model.graph.initializer[-1].raw_data = np.float32(3).tobytes()
    files.save_stripped("resnet50", model)
    assert relative_error(expected_output("resnet50").sketch, first.sketch) > 1


@pytest.mark.parametrize("wrong", [np.s_[:], np.s_[1], np.s_[:, -1], np.s_[..., -1], np.s_[2, 255, 255]])
def test_a_sketch_shows_an_error_wherever_it_is(wrong):
    right = stripped.noise("image", (3, 256, 256)) + 1
    expected = Expected(right.shape, count_sketch(right))
    assert expected.sketch.size == SKETCH_BUCKETS and expected.error(right) == 0
    actual = right.copy()
    actual[wrong] += 0.5
    assert expected.error(actual) == pytest.approx(relative_error(actual, right), rel=0.05)
    actual[wrong] = np.nan
    assert expected.error(actual) == np.inf
    with pytest.raises(ValueError, match="shape"):
        expected.error(right.T)


def test_a_group_is_reported_only_if_it_adds_something():
    assert list(groups_among(GROUPS["standard"])) == ["standard"]
    assert groups_among({"sd15-unet", "minilm"})["tuned"] == ["minilm", "sd15-unet"]


def test_no_held_out_architecture_is_tuned_on():
    held_out, tuned = ({workload.architecture for workload in GROUPS[name].values()} for name in ("held-out", "tuned"))
    assert held_out.isdisjoint(tuned)
