"""`pumice explain`"""

import collections
import itertools

import click

from .._trace import Record
from . import console, kept_wide
from .job import Job, verb
from .observed import Observed, chief, names, operators

_TENSORS_SHOWN = 5
_NAMES_SHOWN = 2


@verb("explain")
@click.option("--all", "in_full", is_flag=True, help="List every kernel, node, guard and tensor.")
def command(job: Job, as_json: bool, in_full: bool) -> None:
    """Show what runs where, what is fused, and the memory plan."""
    with console.working("Compiling"):
        observed = Observed(lambda options: job.on_pumice(options=options), job.options())
        trace = observed.run(job.feeds)
    on_cpu = trace["declined"]
    wide = kept_wide.by_reason(trace)
    programs = _once_each(trace)
    partitions = [
        partition | {"programs": [program for program in programs if program["partition"] == index]}
        for index, partition in enumerate(trace["partitions"])
    ]
    if as_json:
        console.print_json(job.summary() | {"declined": on_cpu, "kept_wide": wide, "partitions": partitions})
        return

    on_gpu = sum(len(partition["nodes"]) for partition in partitions)
    nodes = f"{on_gpu:,} of {console.counted(on_gpu + len(on_cpu), 'node')}"
    kernels = console.counted(sum(len(program["dispatches"]) for program in programs), "kernel")
    console.say(f"Pumice runs {nodes} as {kernels} in {console.counted(len(partitions), 'partition')}, {job.where}.")
    if on_cpu:
        _heading("On the CPU")
        _show_declined(on_cpu, in_full)
    if job.precision == "fp16":
        _show_precision(programs, wide, in_full)
    for index, partition in enumerate(partitions):
        _heading(f"Partition {index}: {console.counted(len(partition['nodes']), 'node')}")
        console.say(f"From {console.listed(partition['inputs'])} to {console.listed(partition['outputs'])}.")
        if not partition["programs"]:
            console.say(f"With these inputs it gives the GPU no work: {operators(partition['nodes'])}.")
        for program in partition["programs"]:
            if len(partition["programs"]) > 1:
                shapes = ", ".join(map(console.shape, program["input_shapes"]))
                _heading(f"Stage {program['stage']} of partition {index}, for {shapes}")
            _show_repetition(program)
            _show_kernels(program, in_full)
            _show_conditions(program, in_full)
            _show_memory(program, in_full)


def _once_each(trace: Record) -> list[Record]:
    """The trace's programs, with one standing for all the iterations of a Loop that differ only in sizes or pins.

    Each gets the number of `runs` and `variants` that it stands for.
    An iteration that runs other nodes is kept apart.
    """
    runs = collections.Counter(run["program"] for run in trace["runs"])
    kept: dict[int, Record] = {}
    largest_first = sorted(enumerate(trace["programs"]), key=lambda pair: _extent(pair[1]), reverse=True)
    for index, program in largest_first:
        same = next((other for other in kept.values() if _covers(other, program)), None)
        if same is None:
            same = kept[index] = program | {"runs": 0, "variants": 0}
        same["runs"] += runs[index]
        same["variants"] += 1
    return [kept[index] for index in sorted(kept, key=lambda index: (kept[index]["stage"], index))]


def _labels(program: Record) -> set[str]:
    return {node["label"] for dispatch in program["dispatches"] for node in dispatch["nodes"]}


def _extent(program: Record) -> tuple[int, int]:
    return len(_labels(program)), sum(dispatch["bytes"] for dispatch in program["dispatches"])


def _covers(program: Record, other: Record) -> bool:
    return all(program[key] == other[key] for key in ("partition", "stage")) and _labels(other) <= _labels(program)


def _show_repetition(program: Record) -> None:
    if program["variants"] > 1:
        shapes = ", ".join(map(console.shape, program["input_shapes"]))
        ways = f"with {program['variants']:,} sets of sizes or pinned values"
        console.say(f"It runs {program['runs']:,} times, {ways}. This is the largest, for {shapes}.")
    elif program["runs"] > 1:
        console.say(f"It runs {program['runs']:,} times.")


def _heading(text: str) -> None:
    console.say()
    console.say(text, "bold")


def _show_declined(nodes: list[Record], in_full: bool) -> None:
    groups = collections.defaultdict(list)
    for node in nodes:
        groups[node["op_type"], node["reason"]].append(node)
    console.table(
        [">Count", "Operator", "Reason", "Nodes"],
        ([len(group), *key, names(group, len(group) if in_full else _NAMES_SHOWN)] for key, group in groups.items()),
    )


def _show_precision(programs: list[Record], wide: list[Record], in_full: bool) -> None:
    operands = [each["operands"] for program in programs for each in program["dispatches"] if each["operands"]]
    _heading(f"In fp16: {operands.count('float16'):,} of {console.counted(len(operands), 'product')}")
    if wide:
        kept_wide.show(wide, in_full)


def _show_kernels(program: Record, in_full: bool) -> None:
    dispatches = program["dispatches"]
    if not dispatches:
        return
    console.say()
    if in_full:
        console.table(
            [">#", ">Level", "Kernel", "Fuses", "Nodes"],
            (
                [
                    index,
                    each["level"],
                    each["variant"],
                    operators(each["nodes"]),
                    names(each["nodes"], len(each["nodes"])),
                ]
                for index, each in enumerate(dispatches)
            ),
        )
        return
    groups = collections.defaultdict(list)
    for dispatch in dispatches:
        groups[dispatch["primitive"], operators(dispatch["nodes"])].append(dispatch)
    console.table(
        [">Count", "Kernel", "Fuses", "First at"],
        ([len(group), *key, chief(group[0])] for key, group in groups.items()),
    )


def _show_conditions(program: Record, in_full: bool) -> None:
    guards, pins = program["guards"] if in_full else [], program["pins"]
    if not guards and not pins:
        return
    symbols = itertools.count()
    shapes = (console.shape(f"s{next(symbols)}={size}" for size in shape) for shape in program["input_shapes"])
    console.say()
    console.say(f"Input sizes: {', '.join(shapes)}")
    for guard in guards:
        console.say(f"Guard: {guard}")
    for pin in pins:
        console.say(f"Pinned, so that another value builds another program: {pin}")


def _show_memory(program: Record, in_full: bool) -> None:
    tensors = program["intermediates"]
    weights, arena = console.size(program["weight_bytes"]), console.size(program["arena_bytes"])
    held = f"{console.counted(len(tensors), 'tensor')} of {console.size(sum(tensor['bytes'] for tensor in tensors))}"
    console.say()
    console.say(f"Memory: {weights} of weights" + (f", and an arena of {arena} for {held} in all." if tensors else "."))
    if not tensors:
        return
    shown = tensors if in_full else sorted(tensors, key=lambda tensor: -tensor["bytes"])[:_TENSORS_SHOWN]
    console.table(
        [">Offset", ">Size", ">Levels", "Tensor" if len(shown) == len(tensors) else "Largest tensors", "Written by"],
        (
            [
                f"{tensor['offset']:,}",
                console.size(tensor["bytes"]),
                f"{tensor['first_level']}-{tensor['last_level']}",
                tensor["storage"] + console.shape(tensor["shape"]),
                chief(program["dispatches"][tensor["producer"]]),
            ]
            for tensor in shown
        ),
    )
