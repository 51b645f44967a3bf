"""What `precision=fp16` left in a wider type, and why."""

from .._trace import Record
from . import console
from .observed import names, operators

_NAMES_SHOWN = 2


def by_reason(trace: Record) -> list[Record]:
    """Each `reason` with its `nodes`, once, however many programs hold them."""
    groups: dict[str, dict[str, Record]] = {}
    for program in trace["programs"]:
        for entry in program["kept_wide"]:
            groups.setdefault(entry["reason"], {})[entry["node"]["label"]] = entry["node"]
    return [{"reason": reason, "nodes": list(nodes.values())} for reason, nodes in groups.items()]


def show(groups: list[Record], in_full: bool = False) -> None:
    def row(reason: str, nodes: list[Record]) -> list[object]:
        return [len(nodes), reason, operators(nodes), names(nodes, len(nodes) if in_full else _NAMES_SHOWN)]

    console.table([">Count", "Kept wide because", "Operators", "Nodes"], (row(**group) for group in groups))
