"""DETR with a free height and width."""

from application_support import ROUNDING, counted, distance, on_cpu, run_example, wholly_on_pumice
from detect_objects import detect, draw_street, exported

# Far below the usual 800 pixels, for a software driver.
SHORT_SIDE = 128


def test_same_objects() -> None:
    reference, session = on_cpu(exported() / "model.onnx"), wholly_on_pumice(exported() / "model.onnx")
    for i, size in enumerate([(640, 480), (400, 600), (500, 500)]):
        image = draw_street(*size)
        with counted(f"DETR, {size}") as growth:
            labels, scores, boxes = zip(*detect(session, image, SHORT_SIDE), strict=True)
        expected_labels, expected_scores, expected_boxes = zip(*detect(reference, image, SHORT_SIDE), strict=True)
        assert labels == expected_labels
        assert "stop sign" in labels
        assert distance("scores", scores, expected_scores) < ROUNDING
        assert distance("boxes", boxes, expected_boxes) < ROUNDING
        assert growth["programs_built"] == (0 if i else 1)


def test_example() -> None:
    assert "stop sign at" in run_example("detect_objects", "--short-side", SHORT_SIDE)
