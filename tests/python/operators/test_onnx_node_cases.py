"""ONNX's own cases. Pumice runs whatever the CPU provider can, and whatever it runs is right."""

import re

import pytest

from support import node_cases
from support.graphs import on_cpu, on_gpu
from support.node_cases import OnnxCase

# The CPU provider fails these too. docs/operators.md gives the reasons.
DISPUTED = re.compile("averagepool_3d_dilations_large_count_include_pad_is_1_ceil|cast(like)?_FLOAT(16)?_to_U?INT[24]")


@pytest.mark.parametrize("case", node_cases.collect(), ids=lambda case: case.name)
def test_case(case: OnnxCase) -> None:
    error = node_cases.failure_of(case, on_gpu)
    if error is None:
        return
    is_excusable = node_cases.is_too_new(case) or node_cases.is_declined(error) or DISPUTED.search(case.name)
    if is_excusable and node_cases.failure_of(case, on_cpu):
        pytest.skip("beyond the CPU provider too")
    raise error
