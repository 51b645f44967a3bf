"""Each verb of `python -m benchmarks`, on tiny models that are stored under the names of the real workloads.

The limits on times are meant for large models on a GPU, so these tests look only at errors and counts.
"""

import json
import subprocess
import sys
from xml.etree import ElementTree

import onnx
import pytest
from onnx import numpy_helper

from benchmarks.__main__ import VERBS, main
from benchmarks.harness import cuda_provider, results, timing
from benchmarks.harness.contender import Measurement
from benchmarks.harness.reference import ERROR_LIMITS, expected_output
from benchmarks.harness.results import Cell
from benchmarks.models import files, stripped
from benchmarks.models.recordings import Recorder
from benchmarks.suites import decoding, latency, operators, scaling
from benchmarks.tools import chart
from tests.benchmarks.tiny_models import CLASSIFIER, LAYER, encoder, model_of


@pytest.fixture(scope="module", autouse=True)
def tiny_workloads(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(files.FOLDER_VARIABLE, str(tmp_path_factory.mktemp("benchmarks")))
        for name, model in {
            "resnet50": model_of(CLASSIFIER, filters=(16, 3, 8, 8)),
            "hub-minilm": encoder(),
            "whisper": model_of(LAYER, weight=(64, 64)),
        }.items():
            stripped.strip_trained(model)
            files.save_stripped(name, model)
        yield


@pytest.fixture
def table(capsys):
    """Runs a verb, and gives the rows of all the tables that it prints. Each is a dict from a heading to a cell."""

    def run(*argv: str) -> list[dict[str, str]]:
        main(argv)
        rows = []
        for block in capsys.readouterr().out.split("\n\n"):
            lines = [[cell.strip() for cell in line[1:-1].split("|")] for line in block.splitlines() if line[:1] == "|"]
            rows += [dict(zip(lines[0], line, strict=True)) for line in lines[2:]]
        assert rows
        return rows

    return run


def verdicts(rows: list[dict[str, str]], *figures: str) -> list[str]:
    """Of the rows whose figure starts with one of those words. A case that did not finish fails the test."""
    assert all(row["Value"] for row in rows), rows
    return [row["Result"] for row in rows if row["Figure"].startswith(figures)]


def is_accurate(row: dict[str, str]) -> bool:
    return float(row["error"]) < ERROR_LIMITS["fp32"]


def test_the_help_lists_every_verb():
    command = [sys.executable, "-m", "benchmarks", "--help"]
    printed = subprocess.run(command, cwd=files.REPOSITORY, capture_output=True, text=True, check=True).stdout
    assert set(VERBS) <= {line.split()[0] for line in printed.splitlines() if line.strip()}


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_describes_itself_without_its_optional_packages(verb, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([verb, "--help"])
    assert f"python -m benchmarks {verb}" in capsys.readouterr().out


def test_export_strips_a_model_from_the_hub(monkeypatch):
    original = files.stored("original", encoder())
    monkeypatch.setattr(files, "trained_minilm", lambda: original)
    files.stripped_path("hub-minilm").unlink()
    assert main(["export", "--workloads", "hub-minilm"]) == 0
    assert files.stripped_path("hub-minilm").stat().st_size < original.stat().st_size / 100
    for weight in onnx.load(files.filled_model("hub-minilm")).graph.initializer:
        assert numpy_helper.to_array(weight).std() == pytest.approx(1 / 8, rel=0.1)


def test_run(tmp_path):
    file = tmp_path / "results.json"
    assert main(["run", "--workloads", "resnet50", "--precision", "fp16", "--json", str(file)]) == 0
    (cell,) = results.load(file)
    assert (cell.workload, cell.column, cell.failure) == ("resnet50", "pumice fp16", None)
    assert cell.measurement.median_ms > 0 and cell.measurement.details["waits_per_run"] == 1


def test_run_fails_for_a_workload_that_was_not_exported(capsys):
    assert main(["run", "--workloads", "upscaler", "--precision", "fp32"]) == 1
    assert "python -m benchmarks export" in capsys.readouterr().out


@pytest.mark.parametrize("set_up", cuda_provider.SET_UPS)
def test_each_set_up_of_the_cuda_provider_is_right_with_the_cpu_in_its_place(set_up, monkeypatch):
    monkeypatch.setattr(cuda_provider, "PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(cuda_provider, "DEVICE", "cpu")
    session = cuda_provider.CudaSession("resnet50", set_up)
    session.tune()
    assert 0 < expected_output("resnet50").error(session.run()) < ERROR_LIMITS["fp16"]


def test_run_reports_the_fastest_set_up_of_the_cuda_provider_that_is_right(table, monkeypatch):
    times_ms = {"pumice": 1, "cuda-defaults": 4, "cuda-graph": 3, "cuda-graph-nhwc": 2}

    def measure_all(cells, *_):
        for cell in cells:
            cell.measurement = Measurement(times_ms[cell.engine], 0, {})
            cell.failure = "wrong" if cell.engine == "cuda-graph-nhwc" else None

    monkeypatch.setattr(latency, "measure_all", measure_all)
    *_, times, ratios = table("run", "--workloads", "resnet50", "--precision", "fp16", "--cuda")
    assert times == {"Milliseconds": "resnet50", "pumice fp16": "1.000", "cuda fp16": "3.000"}
    assert ratios["Geometric mean"] == "3.00x"


def test_chart_takes_the_geometric_mean():
    times_ms = {
        ("resnet50", "cuda"): 8,
        ("resnet50", "pumice"): 2,
        ("minilm", "cuda"): 1,
        ("minilm", "pumice"): 1,
    }
    cells = [Cell(*key, "fp16", Measurement(ms, 0, {})) for key, ms in times_ms.items()]
    assert chart.speeds_by_row(cells)["standard, geometric mean"] == {"pumice fp16": pytest.approx(2)}


def test_chart_draws(tmp_path):
    pytest.importorskip("matplotlib")
    cells = [Cell("resnet50", engine, "fp16", Measurement(ms, 0, {})) for engine, ms in [("cuda", 8), ("pumice", 2)]]
    results.save(cells, tmp_path / "results.json")
    assert main(["chart", str(tmp_path / "results.json"), str(tmp_path / "speed.svg")]) == 0
    assert {"resnet50", "4.00"} <= set(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())


def test_kernels(tmp_path, capsys):
    assert main(["kernels", "resnet50"]) == 0
    plain = capsys.readouterr().out
    assert main(["kernels", "resnet50", "--alternatives", "--most", "2", "--output", str(tmp_path)]) == 0
    problems = json.loads((tmp_path / "resnet50-fp16.json").read_text())
    assert f"\n{sum(problem['dispatches'] for problem in problems)} dispatches" in plain
    (gemm,) = (problem for problem in problems if problem["variants"][0]["cost"])
    assert gemm["kept"] == [1, 28 * 28, 16] and gemm["variants"][0]["label"] in plain
    assert [variant["microseconds"] > 0 for variant in gemm["variants"]] == [True, True]


def test_memory(table):
    (row,) = table("memory", "--workloads", "resnet50", "--precision", "fp32")
    assert is_accurate(row) and row["limit"] == "65" and int(row["peak"]) >= 1


def test_startup(table):
    rows = table("startup", "--workloads", "resnet50", "--precision", "fp32", "--external-data")
    assert [row["Caches"] for row in rows] == ["", "none", "warm"] and all(map(is_accurate, rows))
    assert int(rows[1]["shaders"]) > int(rows[2]["shaders"])


def test_a_compiled_model_starts_without_compiling(table):
    rows = table("startup", "--workloads", "resnet50", "--precision", "fp32", "--compiled")
    assert all(map(is_accurate, rows)) and rows[1]["shaders"] == "0"


def test_recorded(table):
    assert verdicts(table("recorded"), "error") == ["ok"]


def test_shapes(table):
    rows = table("shapes", "--step", "200", "--workloads", "resnet50", "--images", "2")
    assert verdicts(rows, "worst error", "programs", "shaders") == ["ok"] * 15


def test_throughput(table):
    (row,) = table("throughput", "--workloads", "resnet50", "--precision", "fp32", "--threads", "1", "3")
    assert is_accurate(row) and int(row["3"]) > 0


def test_accuracy(table):
    assert verdicts(table("accuracy", "--precision", "fp16"), "fp16 error") == ["ok"] * 2


def test_quantized(table):
    assert verdicts(table("quantized", "--models", "resnet50-qdq", "minilm", "--batches", "2"), "error") == ["ok"] * 2


def test_operators(table, monkeypatch):
    monkeypatch.setattr(timing, "WARM_UP_MS", 0)
    monkeypatch.setattr(timing, "MEASURE_MS", 0)
    rows = table("operators", "--side", "32")
    assert [row["Operator"] for row in rows] == [*operators.memory_bound(0), *operators.others(0)]
    assert {row["Result"] for row in rows} <= {"ok", "SLOW"}


def test_decoding(table, monkeypatch):
    small = {"num_hidden_layers": 1, "vocab_size": 64, "hidden_size": 32, "intermediate_size": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    names = ["gpt2", "llama-1b-4bit", "olmoe-7b-4bit"]
    for name in names:
        monkeypatch.setitem(decoding.DECODERS, name, decoding.DECODERS[name].changed(**small, **heads))
    rows = table("decoding", "--models", *names, "--context", "8", "--tokens", "2", "--dtype", "float32")
    assert verdicts(rows, "shortfall of a chosen logit") == ["ok"] * 3


def test_soak(table):
    rows = table("soak", "--threads", "2", "--runs", "40", "--shapes", "3")
    assert verdicts(rows, "wrong results") == ["ok"]


def test_scaling(table, monkeypatch):
    monkeypatch.setattr(scaling, "NODES", (2, 20))
    monkeypatch.setattr(scaling, "COUNTS", (2, 20))
    rows = table("scaling", "--blocks", "elementwise", "--pieces", "slices")
    assert len(rows) == 3 and all(map(is_accurate, rows))


def test_applications_replays_a_recording(table):
    """The first run of each size takes an image, and the second takes the output of the first."""
    recorder = Recorder()
    for rows in (5, 6, 7):
        x, y = stripped.noise("x", (rows, 64)), stripped.noise("y", (rows, 64))
        recorder.add("whisper", {"x": x}, {"y": y})
        recorder.add("whisper", {"x": y})
        if rows == 5:
            recorder.end_warm_up()
    recorder.recording.save("whisper")
    assert recorder.recording.runs[3].sources() == {"x": (2, "y")}
    rows = table("applications", "--applications", "whisper", "--bind")
    assert verdicts(rows, "worst error", "runs whose length", "runs that are not finite") == ["ok"] * 3
    assert [row["Value"] for row in rows if row["Figure"] == "new sizes"] == ["2"]
