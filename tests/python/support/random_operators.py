"""More operators for a random graph: those with several kernels, a stage of their own, or codes."""

from dataclasses import replace

import numpy as np
import onnx

from support.graphs import Weight, whole
from support.random_graph import ONE, RandomGraph, Size, Value, each, fixed, is_fixed, need, product


def pad(r: RandomGraph, x: Value) -> Value:
    i, mode = r.axis(x), r.choose(["constant", "edge", "reflect"])
    before, after = r.choose([0, 1, 2]), r.choose([0, 1, 4])
    need(mode != "reflect" or max(before, after) < min(x.shape[i]))
    name = r.g.Pad(x.name, [before, after], None, [i], mode=mode)
    return r.resized(x, name, i, each(lambda n: n + before + after, x.shape[i]))


def tile(r: RandomGraph, x: Value) -> Value:
    i = r.axis(x)
    return r.resized(x, r.g.Tile(x.name, [1 + (k == i) for k in range(x.rank)]), i, product(x.shape[i], fixed(2)))


def resize(r: RandomGraph, x: Value) -> Value:
    need(x.rank == 4 and x.dtype == "float32")
    mode = r.choose(["nearest", "linear"])
    name = r.g.Resize(x.name, None, Weight(np.float32([1, 1, 2, 2])), mode=mode)
    shape = [*x.shape[:2], *(product(size, fixed(2)) for size in x.shape[2:])]
    return replace(x, name=name, shape=shape, error=x.error + (mode == "linear") * 1e-6)


def triangle(r: RandomGraph, x: Value) -> Value:
    need(x.rank >= 2 and x.dtype in ("float32", "int64"))
    return replace(x, name=r.g.Trilu(x.name, r.choose([-1, 0, 2]), upper=r.choose([0, 1])))


def running_sum(r: RandomGraph, x: Value) -> Value:
    i = r.axis(x)
    name = r.g.CumSum(x.name, i, exclusive=r.choose([0, 1]), reverse=r.choose([0, 1]))
    return replace(x, name=name, bound=max(x.shape[i]) * x.bound, error=max(x.shape[i]) * x.error)


def rank(r: RandomGraph, x: Value) -> Value:
    """The largest values along an axis, or their places."""
    i = r.axis(x)
    need(x.error == 0)
    places = replace(x, dtype="int64", bound=max(x.shape[i]))
    if r.chance(0.4):
        name = r.g.add(r.choose(["ArgMax", "ArgMin"]), x.name, axis=i, select_last_index=r.choose([0, 1]))
        return r.resized(places, name, i, ONE)
    count = r.random.randint(1, min(x.shape[i]))
    values, indices = r.g.TopK(x.name, [count], axis=i, largest=r.choose([0, 1]), outputs=2)
    return r.resized(x, values, i, fixed(count)) if r.chance(0.5) else r.resized(places, indices, i, fixed(count))


def indices_into(r: RandomGraph, size: Size, shape: list[Size]) -> str:
    places = r.operand(shape, "int64")
    return str(r.g.Clip(places.name, -min(size), min(size) - 1))


def gather_elements(r: RandomGraph, x: Value) -> Value:
    i = r.axis(x)
    shape = [*x.shape[:i], r.size(), *x.shape[i + 1 :]]
    return replace(x, name=r.g.GatherElements(x.name, indices_into(r, x.shape[i], shape), axis=i), shape=shape)


def scatter(r: RandomGraph, x: Value) -> Value:
    i, reduction = r.axis(x), r.choose(["add", "max", "none"])
    need(x.dtype != "float16")
    shape = [*x.shape[:i], ONE if reduction == "none" else r.size(), *x.shape[i + 1 :]]
    y = r.operand(shape, x.dtype)
    name = r.g.ScatterElements(x.name, indices_into(r, x.shape[i], shape), y.name, axis=i, reduction=reduction)
    return replace(x, name=name, bound=x.bound + max(shape[i]) * y.bound, error=x.error + max(shape[i]) * y.error)


def sum_of_chosen(r: RandomGraph, x: Value) -> Value:
    """How many are chosen depends on the data."""
    i = r.axis(x)
    need(x.error == 0)
    condition = r.g.Greater(r.operand([x.shape[i]], "int64").name, 0)
    if r.chance(0.5):
        chosen = r.g.Compress(x.name, condition, axis=i)
    else:
        chosen = r.g.Gather(x.name, r.g.Squeeze(r.g.NonZero(condition), [0]), axis=i)
    # The CPU provider's sum of nothing has the wrong shape.
    total = r.g.ReduceSum(r.g.Concat(chosen, x.name, axis=i), [i])
    return replace(r.resized(x, total, i, ONE), bound=2 * max(x.shape[i]) * x.bound)


def either(r: RandomGraph, x: Value) -> Value:
    """An If on a size, or on the data."""
    need(x.error == 0)
    deciding = r.g.Size(x.name) if r.chance(0.5) else r.g.Cast(r.g.ReduceMax(x.name, keepdims=0), to=7)
    condition = r.g.Equal(r.g.Mod(deciding, 2), 0)
    bodies = {
        side: onnx.helper.make_graph(
            [onnx.helper.make_node(op, [x.name], [op + condition])],
            side,
            [],
            [onnx.ValueInfoProto(name=op + condition)],
        )
        for side, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
    }
    return replace(x, name=r.g.If(condition, **bodies))


def through_codes(r: RandomGraph, x: Value) -> Value:
    """Whole numbers stay whole, so the products that follow are exact."""
    need(x.dtype == "float32" and x.error == 0)
    scale = r.choose([1.0, 2.0, 4.0])
    zero_point = r.choose([np.uint8(0), np.uint8(3), np.uint8(128), np.int8(0), np.int8(-120)])
    name = r.g.DequantizeLinear(r.g.QuantizeLinear(x.name, scale, Weight(zero_point)), scale, Weight(zero_point))
    return replace(x, name=name, bound=x.bound + scale)


def quantized_product(r: RandomGraph, x: Value) -> Value:
    need(x.rank >= 2)
    a = through_codes(r, x)
    if r.chance(0.5):
        window, sizes = r.window(a, dilates=True)
        need(is_fixed(x.shape[1]))
        shape = [fixed(r.choose([1, 4, 9])), x.shape[1], *map(fixed, window["kernel_shape"])]
        w = quantized_operand(r, shape, 0)
        name = r.g.Conv(a.name, w.name, **window)
        return r.sum_of_products(name, [x.shape[0], shape[0], *sizes], a, w, product(*shape[1:]))
    w = quantized_operand(r, [x.shape[-1], r.size()], r.choose([0, 1, 1]))
    return r.sum_of_products(r.g.MatMul(a.name, w.name), [*x.shape[:-1], w.shape[1]], a, w, x.shape[-1])


def quantized_operand(r: RandomGraph, shape: list[Size], axis: int) -> Value:
    if not is_fixed(*shape) or r.chance(0.3):
        return through_codes(r, r.operand(shape, "float32"))
    sizes, dtype = [size[0] for size in shape], r.choose(["int8", "uint8"])
    scales = np.float32(whole(sizes[axis], dtype="uint8", most=1) + 1)
    zero_points = whole(sizes[axis], dtype=dtype, most=r.choose([0, 1]), seed=1)
    name = r.g.DequantizeLinear(Weight(whole(*sizes, dtype=dtype)), Weight(scales), Weight(zero_points), axis=axis)
    return Value(name, shape, bound=8)


OPERATORS = [pad, tile, resize, triangle, running_sum, rank, gather_elements, scatter, sum_of_chosen, either]
OPERATORS += [through_codes, quantized_product, quantized_product]
