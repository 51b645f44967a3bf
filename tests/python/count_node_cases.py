"""Counts ONNX's node cases that run wholly on Pumice, and lists the others."""

from support.graphs import on_cpu, on_gpu
from support.node_cases import collect, failure_of, is_declined, is_too_new


def main() -> None:
    passed = {True: 0, False: 0}
    total = {True: 0, False: 0}
    for case in collect():
        on_cpu_too = failure_of(case, on_cpu) is None
        error = failure_of(case, on_gpu)
        total[on_cpu_too] += 1
        passed[on_cpu_too] += error is None
        if error and (on_cpu_too or not is_too_new(case)):
            reason = "declined" if is_declined(error) else " ".join(str(error).split())[:230]
            print(f"{case.name} (CPU {'passes' if on_cpu_too else 'fails'}): {reason}", flush=True)
    print(f"Pumice passes {passed[True]} of the {total[True]} cases that the CPU provider passes,")
    print(f"and {passed[False]} of the other {total[False]}.")


if __name__ == "__main__":
    main()
