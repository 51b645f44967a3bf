"""MatMulBnb4, against ONNX Runtime's CPU provider."""

import numpy as np
import pytest

from support.devices import on_devices
from support.graphs import EXACT, Case, Weight, microsoft, normal, on_gpu, reference, whole
from support.plans import plan_of
from support.quantized import codes
from support.sessions import Array

FP4, NF4 = 0, 1


def matmul(a: Array, n: int, k: int, block: int = 16, quant_type: int = NF4, **attributes: int) -> Case:
    absmax = (np.abs(normal(-(-n * k // block))) / 8).astype("float16").astype(a.dtype)
    weights = Weight(codes(-(-n * k // 2))), Weight(absmax)
    return microsoft("MatMulBnb4", a, *weights, N=n, K=k, block_size=block, quant_type=quant_type, **attributes)


def decoded(n: int, k: int) -> Array:
    """The weights [n, k] of `matmul`, as the CPU provider decodes them."""
    g, output = matmul(np.eye(k, dtype=np.float32), n, k).build()
    return reference(g.model(output, False), g.inputs)[0].T


@pytest.mark.parametrize("quant_type", [FP4, NF4])
def test_every_code_has_its_exact_level(quant_type: int) -> None:
    every_code = Weight(np.frombuffer(bytes.fromhex("0123456789abcdef"), np.uint8))
    one = np.ones((1, 1), np.float32)
    case = microsoft("MatMulBnb4", one, every_code, Weight(one[0]), N=16, K=1, block_size=16, quant_type=quant_type)
    case.check(tolerance=EXACT, free=[False])


@pytest.mark.parametrize(
    "case",
    [
        matmul(normal(2, 9, 128), 40, 128, 64),
        matmul(normal(64), 12, 64, 32, FP4, training_mode=1),
        matmul(normal(11, 37), 7, 37),  # Blocks and bytes span rows, and the last of each is not full.
        matmul(normal(0, 32), 4, 32),
    ],
    ids=str,
)
def test_product(case: Case) -> None:
    case.check()


def test_weights_that_are_not_transposed() -> None:
    """The CPU provider's own product does not follow the schema here."""
    a = normal(11, 24)
    g, output = matmul(a, 24, 35, transB=0).build()
    g.check(output, [a @ decoded(24, 35)])


@on_devices("default", "emulated_mma")
@pytest.mark.parametrize(("dtype", "precision"), [("float16", "fp32"), ("float32", "fp16")])
def test_half_precision(dtype: str, precision: str) -> None:
    """The CPU provider has only float32. Each row of A picks one weight, so the error is that of rounding it."""
    a = np.eye(17, 64, 30)
    expected = a @ decoded(24, 64).T
    g, output = matmul(a.astype(dtype), 24, 64).build()
    g.check(output, [expected.astype(dtype)], tolerance=(2e-3, 0), free=[False], precision=precision)


@pytest.mark.parametrize("rows", [1, 32])
def test_the_weights_stay_quantized(rows: int) -> None:
    plan = plan_of(*matmul(whole(rows, 256), 128, 256, 64).build())
    assert len(plan["dispatches"]) == 1
    assert plan["weight_bytes"] < 1.2 * 256 * 128 / 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transB": 0}, "the inner sizes of A and B differ: 32 and 4"),
        ({"N": 5}, r"\bB\b.*64.*80"),
        ({"block_size": 32}, "absmax.*8.*4"),
        ({"quant_type": 2}, "quant_type is 2"),
    ],
)
def test_an_invalid_node_is_rejected(changes: dict[str, int], message: str) -> None:
    case = matmul(normal(3, 32), 4, 32)
    case.attributes |= changes
    g, output = case.build()
    with pytest.raises(Exception, match=message):
        on_gpu(g.model(output, True)).run(None, g.inputs)
