"""Chooses sizes for the free dimensions that the user left open, from what each input seems to be."""

from collections.abc import Mapping, Sequence

import onnx

from .dataflow import MOVES, Dataflow, Shape
from .model import attributes_of
from .signature import Axis, Signature

USUAL_LENGTH = 32
_USUAL_SIDE = 224

_AUDIO_WORDS = {"audio", "pcm", "speech", "wav", "wave", "waveform", "waveforms", "wavs"}
_STATE_WORDS = {"c", "cell", "h", "state"}
_CACHE_WORDS = {"cache", "kv", "past"}
# What a model may do to samples before it cuts them into frames.
_PREPROCESSING = MOVES | {"Add", "Div", "InstanceNormalization", "LayerNormalization", "Mul", "Pad", "Sub"}
_FOURIER = {"DFT", "STFT"}
_RECURRENT = {"GRU", "LSTM", "RNN"}
_FIRST_STATE = 5  # Among a recurrent operator's inputs.
_ATTENTION = {"Attention", "GroupQueryAttention", "MultiHeadAttention"}


class Sizes:
    """A shape for each input. Axes of one name get one size, and a waveform has `samples` samples."""

    def __init__(self, signatures: Sequence[Signature], dataflow: Dataflow, samples: int) -> None:
        self._signatures = signatures
        self._dataflow = dataflow
        self._samples = samples
        axes = [axis for input in signatures for axis in input.axes or ()]
        self._known = {axis.name: axis.size for axis in axes if axis.name and axis.size is not None}
        self.assumed: dict[str, int] = {}
        self.assumes_samples = False
        self.shapes: dict[str, Shape] = {}
        # An axis's place says more in a tensor of higher rank, and a waveform's length decides its mask's.
        for input in sorted(signatures, key=lambda input: (not self._is_waveform(input), -len(input.axes or ()))):
            if input.axes is None:
                raise ValueError(f"the model gives no shape for {input.name!r}; use --shape or --input")
            self.shapes[input.name] = tuple(self._size(input, *pair) for pair in enumerate(input.axes))

    def _size(self, input: Signature, index: int, axis: Axis) -> int:
        if axis.size is not None:
            return axis.size
        label = axis.name or f"{input.name}[{index}]"
        if label not in self._known:
            self._known[label] = self.assumed[label] = self._usual_size(input, index, axis)
        return self._known[label]

    def _usual_size(self, input: Signature, index: int, axis: Axis) -> int:
        rank = len(input.axes or ())
        if axis.suggests("batch") or (index == 0 and rank > 1):
            return 1
        if self._is_waveform(input):
            self.assumes_samples |= index == rank - 1
            return self._samples if index == rank - 1 else 1
        if axis.suggests("total", "+"):  # A decoder's mask covers the past and the present.
            return _total_length(self._known)
        if axis.suggests("past"):
            return 0
        if rank == 4 and self._is_cache(input):  # [batch, heads, length, head size]
            if index == 2:
                return USUAL_LENGTH if axis.suggests("encoder", "max") else 0
            heads, head_size = self._heads(input)
            return (heads if index == 1 else head_size) or USUAL_LENGTH
        if rank == 3 and index == 1 and not axis.suggests("seq", "len") and self._is_state(input):
            return 1  # [layers, batch, hidden size]
        if rank == 4 and input.channel_axis() is not None and not axis.suggests("seq", "len"):
            return 3 if index == input.channel_axis() else _USUAL_SIDE
        return USUAL_LENGTH

    def _is_waveform(self, input: Signature) -> bool:
        """Whether it is `[samples]`, `[batch, samples]` or `[batch, channels, samples]` of sound."""
        axes = input.axes or ()
        if input.dtype.kind != "f" or not 1 <= len(axes) <= 3 or axes[-1].size is not None or "mask" in input.words:
            return False
        if len(axes) == 3 and axes[1].size not in (1, 2) and not axes[1].suggests("channel"):
            return False
        if input.words & _AUDIO_WORDS or (axes[-1].suggests("audio", "samples") and len(axes) > 1):
            return True
        for node, position in self._dataflow.uses(input.name, _PREPROCESSING):
            if position == 0 and (node.op_type in _FOURIER or self._cuts_into_frames(node)):
                return True
        return len(axes) == 2 and any(other.is_sample_rate for other in self._signatures)

    def _cuts_into_frames(self, node: onnx.NodeProto) -> bool:
        """Whether it convolves one or two channels along one axis, in a model that shortens that axis."""
        if node.op_type != "Conv":
            return False
        weight = self._dataflow.shape(node.input[1])
        strides = (attributes_of(other).get("strides", [1]) for other in self._dataflow.nodes)
        return len(weight) == 3 and weight[1] in (1, 2) and any(each[0] > 1 for each in strides)

    def _is_state(self, input: Signature) -> bool:
        uses = self._dataflow.uses(input.name)
        return bool(input.words & _STATE_WORDS) or any(n.op_type in _RECURRENT and at >= _FIRST_STATE for n, at in uses)

    def _is_cache(self, input: Signature) -> bool:
        axes = input.axes or ()
        return bool(input.words & _CACHE_WORDS or any(axis.suggests("past") for axis in axes) or self._reader(input))

    def _reader(self, cache: Signature) -> onnx.NodeProto | None:
        """The attention that takes it after its queries, keys, values, and a mask or bias if it has one."""
        for node, position in self._dataflow.uses(cache.name, through={"Cast", "Identity"}):
            if node.op_type in _ATTENTION and position >= _first_cache(node):
                return node
        return None

    def _heads(self, cache: Signature) -> tuple[int, int]:
        """How many heads a cache has, and their size. Either is 0 if the model does not tell."""
        node = self._reader(cache)
        if node is None:
            return 0, 0
        attributes = attributes_of(node)
        heads = attributes.get("num_heads") or attributes.get("q_num_heads")
        if not heads:  # The keys are already cut into heads.
            _, count, _, size = (*self._dataflow.shape(node.input[1]), 0, 0, 0, 0)[:4]
            return count, size
        cached_heads = attributes.get("kv_num_heads", heads)
        packed_heads = heads if node.input[1] else heads + 2 * cached_heads
        return cached_heads, self._width(node.input[0]) // packed_heads or self._width(node.output[0]) // heads

    def _width(self, name: str) -> int:
        """The last size of a tensor, or 0. ONNX infers no shapes for ORT's own operators, or after them."""
        if (shape := self._dataflow.shape(name)) and shape[-1]:
            return shape[-1]
        writer = self._dataflow.writers.get(name, onnx.NodeProto())
        if writer.op_type == "MatMulNBits":
            return int(attributes_of(writer)["N"])
        if writer.op_type in ("Add", "MatMul"):
            return self._width(writer.input[1])
        return self._width(writer.input[0]) if writer.op_type in ("Cast", "RotaryEmbedding") else 0


def _first_cache(attention: onnx.NodeProto) -> int:
    return {"GroupQueryAttention": 3, "Attention": 4, "MultiHeadAttention": 6}[attention.op_type]


def _total_length(known: Mapping[str, int]) -> int:
    lengths = {"past" in name: size for name, size in known.items() if "seq" in name}
    return lengths.get(True, 0) + lengths.get(False, USUAL_LENGTH)
