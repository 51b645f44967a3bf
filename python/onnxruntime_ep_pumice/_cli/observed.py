"""Runs a model with the plugin's trace on, and reads what `explain`, `profile` and `check` show."""

import collections
import re
from collections.abc import Callable

import onnxruntime as ort

from .._trace import Record, Trace
from .job import Values, warm_up

_HEAVY = re.compile("MatMul|Gemm|Conv(?!ert)|Einsum|Attention|Softmax|Norm|Reduce|Pool")


class Observed:
    """A session that keeps a trace."""

    def __init__(
        self, create: Callable[[ort.SessionOptions], ort.InferenceSession], options: ort.SessionOptions
    ) -> None:
        self._trace = Trace(options)
        self.session = create(options)

    def run(self, feeds: Values) -> Record:
        """The trace of one run."""
        self._trace.read()
        self.session.run(None, feeds)
        return self.read()

    def read(self) -> Record:
        """The trace of the runs since the last reading. Its nodes are records, and not labels."""
        contents = self._trace.read()
        nodes = {node["label"]: node for partition in contents["partitions"] for node in partition["nodes"]}

        def record(label: str) -> Record:
            return _plain(nodes.get(label, _unlisted(label)))

        for program in contents["programs"]:
            for dispatch in program["dispatches"]:
                dispatch["nodes"] = list(map(record, dispatch["nodes"]))
            for entry in program["kept_wide"]:
                entry["node"] = record(entry["node"])
        for partition in contents["partitions"]:
            partition["nodes"] = list(map(_plain, partition["nodes"]))
        contents["declined"] = [_plain(node) | {"reason": node["reason"]} for node in contents["declined"]]
        return contents

    def warm_up_and_time(self, feeds: Values) -> None:
        """From here on, each run's trace has its dispatches' times."""
        self.session.run(None, feeds)
        warm_up(self.session, feeds)
        self._trace.record(times=True)


def operators(nodes: list[Record]) -> str:
    """Such as `MatMul, 2 Add`."""
    counts = collections.Counter(node["op_type"] for node in nodes)
    return ", ".join(op if count == 1 else f"{count} {op}" for op, count in counts.items())


def names(nodes: list[Record], most: int) -> str:
    labels = [node["label"] for node in nodes]
    return ", ".join(labels[:most]) + (f" and {len(labels) - most} more" if len(labels) > most else "")


def chief(dispatch: Record) -> str:
    """The name of the node that does most of a kernel's work."""
    nodes = dispatch["nodes"]
    return names([node for node in nodes if _HEAVY.search(node["op_type"])][:1] or nodes[-1:], 1)


def _unlisted(label: str) -> Record:
    """A node that no partition lists, such as one in the branch of an If."""
    return {"op": label.partition(" ")[0], "name": "", "label": label}


def _plain(node: Record) -> Record:
    op_type = ".".join(filter(None, [node.get("domain"), node["op"]]))
    return {"name": node["name"], "op_type": op_type, "label": node["name"] or node.get("label", op_type)}
