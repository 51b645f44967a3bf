"""`pumice selftest`: what it covers, and that it reports each way in which a GPU can fail."""

import getpass
import json
import multiprocessing
import os
import platform
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime_ep_pumice import _library
from onnxruntime_ep_pumice._cli import selftest
from onnxruntime_ep_pumice._cli.selftest import answers, report, suite, trial
from onnxruntime_ep_pumice._cli.selftest.checks import CHECKS
from onnxruntime_ep_pumice._trace import ALL_VARIANTS, Trace

from support.command import spawn

ROOT = Path(__file__).parents[3]
NAMED = {check.name: check for check in CHECKS}
GOOD = NAMED["reduce-columns"]


# Faults. The child process imports this file to call them, in the middle of a check.


def off_by_two(x):
    sums = answers.column_sums(x)
    sums[5] += 1
    sums[7] += 2
    return sums


def crash(*_):
    os.write(1, b"A driver's last words\n")
    os._exit(9)


def hang(*_):
    time.sleep(600)


def lose_device(_):
    raise RuntimeError(f"device lost, says {Path.home() / 'lib' / 'driver.so'} on {platform.node()}")


def faulty(answer):
    return replace(GOOD, name=answer.__name__, answer=answer)


@pytest.fixture
def with_checks(pumice, monkeypatch):
    def run(checks, *flags):
        monkeypatch.setattr(selftest, "CHECKS", checks)
        return pumice("selftest", *flags)

    return run


@pytest.mark.smoke
def test_a_gpu_that_works_and_lacks_fp16():
    names = ["gemm-simt-fp16", "map-gather", "reduce-rows", "scan-sums", "sort-short"]
    done = spawn("selftest", *names, "--variants", 1, "--device", 0, "--json", PUMICE_NARROW_PROFILE="no_float16")
    result = done.json
    checks = {check["name"]: check for check in result["checks"]}
    assert done.status == 0 and result["passed"] and "[5/5] gemm-simt-fp16" in done.err
    assert checks.pop("gemm-simt-fp16") == {
        "name": "gemm-simt-fp16",
        "status": "skipped",
        "reason": "no fp16",
        "trials": [],
    }
    assert [check["status"] for check in checks.values()] == ["passed"] * 4
    chosen, other = checks["reduce-rows"]["trials"]
    assert other["forced"] in other["ran"] and other["forced"] not in chosen["ran"]
    assert result["versions"]["onnxruntime"] == ort.__version__ and result["device"]["driver"]
    assert result["capabilities"]["float16"] is False


def test_each_failure_is_reported_and_the_other_checks_still_run(with_checks):
    other_kernel = replace(GOOD, name="other_kernel", kernel="sort")
    done = with_checks([faulty(off_by_two), faulty(crash), faulty(lose_device), GOOD, other_kernel])
    assert done.status == 1
    for pattern in [
        r"^Libraries +ONNX Runtime \d.*Python 3",
        r"^Architecture +\w+\nCapabilities +float16=",
        r"^off_by_two +FAILED",
        r"^FAILED off_by_two, with reduce across .*\n  2 of 132 values are wrong",
        r"the worst error is 2, where y\[7\] is -?\d+\.0 and should be -?\d+\.0$",
        r"^FAILED crash, .*\n  crashed the process, with status 9$",
        r"^FAILED lose_device, .*\n  device lost, says <path> on <host>$",
        r"^reduce-columns +passed",
        r"^other_kernel +skipped +on this GPU, Pumice uses another kernel: reduce",
        r"^1 passed, 3 failed, 1 skipped, in",
    ]:
        assert re.search(pattern, done.out, re.MULTILINE), f"{pattern}\n{done.out}"
    assert "last words" in done.err and "last words" not in done.out
    assert not multiprocessing.active_children()


def test_hangs_end_the_run_but_not_the_report(with_checks, monkeypatch):
    monkeypatch.setattr(suite, "_MOST_HANGS", 1)
    done = with_checks([faulty(hang), GOOD], "--timeout", 1, "--json")
    hung, later = done.json["checks"]
    assert done.status == 1 and done.json["stopped"] and not multiprocessing.active_children()
    assert (hung["status"], hung["trials"][0]["failure"]) == (
        "failed",
        "hung, or compiles very slowly: no answer in 1 s",
    )
    assert later["status"] == "not run"


def test_a_driver_that_crashes_as_it_opens(with_checks, monkeypatch):
    monkeypatch.setattr(trial, "describe", crash)
    done = with_checks([GOOD])
    assert done.status == 1 and "Driver" in done.out
    assert "STOPPED: opening the GPU: crashed the process, with status 9\n1 not run" in done.out


def test_bad_arguments(pumice):
    assert "they begin with map, reduce" in pumice("selftest", "gem m").error
    assert "matches 0 devices" in pumice("selftest", "--device", "no such GPU").error


def test_a_retreat_to_fp32_cannot_hide_a_broken_fp16_kernel():
    check = NAMED["gemm-overflow-fp16"]
    if lack := suite.lack_of(check, trial.describe(0)):
        pytest.skip(lack)
    assert trial.run(check, 0, None).failure is None
    assert "went back to fp32" in trial.run(replace(check, overflows=False), 0, None).failure


@pytest.mark.parametrize(
    ("got", "expected", "error"),
    [
        (np.float32([np.nan, np.inf, 1]), [np.nan, np.inf, 1.0005], None),
        (np.float32([3, np.nan]), [1.0, 1.0], np.inf),
        (np.float32([0]), [np.nan], np.inf),
        (np.float32([np.inf]), [-np.inf], np.inf),
        (np.int64([2**62 + 1]), [2**62], 1),
        (np.uint8([0]), [255], 255),
        (np.array([True]), [False], 1),
    ],
)
def test_comparison(got, expected, error):
    mismatch = trial._compare("y", got, np.array(expected), (1e-3, 0))
    assert (mismatch and mismatch.error) == error


@pytest.mark.parametrize(
    ("message", "public"),
    [
        (r"cannot load C:\Users\Ann Lee\AppData\icd.dll (126)", "cannot load <path> (126)"),
        (r"in \\server\share\a.json, and '/opt/Ann Lee/b.so'", "in <path>, and '<path>'"),
        ("ann@Anns-PC: /tmp/x and ~/y", "<user>@<host>: <path> and <path>"),
        (
            "kernels/gemm/registers/mma.glsl:12: cannot compile 1/2",
            "kernels/gemm/registers/mma.glsl:12: cannot compile 1/2",
        ),
    ],
)
def test_messages_name_no_user_host_or_path(monkeypatch, message, public):
    monkeypatch.setattr(getpass, "getuser", lambda: "ann")
    monkeypatch.setattr(platform, "node", lambda: "anns-pc.example.org")
    assert report.anonymous(message) == public


def test_the_known_answers_agree_with_the_cpu_provider():
    """lavapipe would take a minute to compile all the checks."""
    assert len(NAMED) == len(CHECKS)
    for check in CHECKS:
        if check.name == "map-64-bit-indices" or "preserves_nan" in check.needs:
            continue  # The CPU provider would store the whole view, and its maxima drop NaN.
        problem = trial.Problem(check, np.random.default_rng(0))
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Without VNNI, the CPU provider's products of uint8 and int8 saturate.
        if "Integer(" in check.graph:
            session = ReferenceEvaluator(problem.model)
        else:
            session = ort.InferenceSession(problem.model, options, ["CPUExecutionProvider"])
        feeds = next(problem.feeds())
        for got, expected in zip(session.run(None, feeds), problem.answers(feeds), strict=True):
            assert trial._compare(check.name, got, expected, check.tolerance) is None


def kernels_in_source():
    """The beginning of each one's labels."""

    def find(pattern, path):
        names = re.findall(pattern, (ROOT / "src/kernels" / path).read_text())
        assert names, path
        return names

    families = set(find(r"make_(\w+)_kernel\(", "families.h"))
    strategies = set(find(r"Strategy> make_(\w+)\(", "gemm/strategy.h"))
    (kinds,) = find(r"kKinds\{(.*?)\}", "attention/attention_kernel.cc")
    return families - {"gemm"} | strategies | {"gemv"} | {f"attention {kind}" for kind in json.loads(f"[{kinds}]")}


def variants_offered(check, device, description):
    options = trial.strict_options(check)
    options.add_session_config_entry("pumice.debug.description", description)
    options.add_provider_for_devices([device], dict(check.options))
    trace = Trace(options)
    problem = trial.Problem(check, np.random.default_rng(0))
    session = ort.InferenceSession(problem.model, options, enable_fallback=False)
    trace.record(variants=ALL_VARIANTS)
    session.run(None, next(problem.feeds()))
    return list(filter(check.is_for, trial.variants_in(trace.read()["programs"])[1]))


@pytest.mark.isolated
def test_the_checks_reach_every_kernel():
    """Compiles them for an H100, and what that leaves for GPUs with other matrix units or with none."""
    ort.register_execution_provider_library("pumice.debug.virtual", str(_library.PATH))
    device = next(device for device in ort.get_ep_devices() if device.ep_vendor == "Pumice")
    reached = {}
    plain = {"matrix": None, "mma_layout": None}
    with_dot = plain | {"float16_dot_product": True}
    for name, changes in [("h100", {}), ("coopmat", {}), ("rdna3", {}), ("h100", plain), ("rdna3", with_dot)]:
        description = json.dumps(json.loads((ROOT / "tools/devices" / f"{name}.json").read_text()) | changes)
        for check in CHECKS:
            if not reached.get(check.name):
                reached[check.name] = variants_offered(check, device, description)
    assert [name for name, variants in reached.items() if not variants] == []
    labels = {f"{variant} " for variants in reached.values() for variant in variants}
    assert [kernel for kernel in kernels_in_source() if not any(x.startswith(f"{kernel} ") for x in labels)] == []
