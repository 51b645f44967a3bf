"""`pumice tune`: its search, on made-up times, and the table that it leaves for later sessions."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnxruntime_ep_pumice._cli import tune
from onnxruntime_ep_pumice._cli.tuner import Tuner, kernels_of, table_of
from onnxruntime_ep_pumice._trace import ALL_VARIANTS

from support.command import save, weight
from support.sessions import gpu_only, traced

TIMES = {"a split_k=1": 10, "a split_k=2": 9, "b split_k=1": 8, "b split_k=4": 5, "c split_k=1": 30, "c split_k=2": 1}


class MadeUpBench:
    """Three kernels. The first two are alike, and the last is fastest as it is."""

    def __init__(self, wrong=()):
        self.wrong, self.tried = set(wrong), set()

    def is_right(self, table):
        return not self.wrong & set(table.values())

    def microseconds(self, table):
        assert self.is_right(table), "a wrong variant is not timed"
        self.tried |= set(table.values())
        return {key: TIMES[table.get(key, "a split_k=1")] for key in "xy"} | {"z": 20 if "z" in table else 19}

    def search(self, seconds=100, stored=None):
        variants = [{"variant": label} for label in TIMES]
        alike = {"variant": "a split_k=1", "variants": variants, "reduced": [], "bytes": 0}
        dispatches = [alike | {"tuning_key": key, "kept": [size]} for key, size in zip("xyz", (1, 1, 2), strict=True)]
        kernels = kernels_of({"programs": [{"dispatches": dispatches}]})
        winners, is_complete = Tuner(self, kernels, lambda _: None).search(stored or {}, seconds)
        return table_of(winners), is_complete, [kernel.wrong for kernel in kernels]


def test_the_search_splits_only_the_fastest_tiles():
    bench = MadeUpBench()
    assert bench.search() == ({"x": "b split_k=4", "y": "b split_k=4"}, True, [set(), set()])
    assert "c split_k=2" not in bench.tried


def test_a_wrong_variant_never_wins():
    table, _, wrong = MadeUpBench(wrong=["b split_k=4"]).search()
    assert table == {"x": "b split_k=1", "y": "b split_k=1"}
    assert wrong == [{"b split_k=4"}] * 2


def test_out_of_time_the_defaults_stay():
    assert MadeUpBench().search(seconds=-1)[:2] == ({}, False)


def test_a_short_search_keeps_what_a_long_one_found():
    stored = {"x": "b split_k=4", "y": "b split_k=4"}
    assert MadeUpBench().search(seconds=-1, stored=stored | {"z": "no longer a variant"})[0] == stored


X = weight(5, 300)
SUMS = "sums (float[5, 300] x) => (float[5] y) <int64[1] axes = {1}> { y = ReduceSum<keepdims = 0>(x, axes) }"


def dispatch_of(**options):
    """In a new session of the model, whose result is checked."""
    session, trace = traced(Path("model.onnx").read_bytes(), gpu_only(), **options)
    trace.record(variants=ALL_VARIANTS)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], X.sum(1), atol=1e-4)
    (dispatch,) = trace.read()["programs"][0]["dispatches"]
    return dispatch


@pytest.fixture
def favourite(pumice, monkeypatch, tmp_path):
    """Makes the clock favour one variant, so that no test depends on real times. Everything else is real."""
    for variable in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    save(SUMS)
    usual = dispatch_of()
    label = next(each["variant"] for each in usual["variants"] if each["variant"] != usual["variant"])
    measure = tune._Bench.microseconds
    monkeypatch.setattr(tune, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(tune, "warm_up", lambda *_: None)
    monkeypatch.setattr(tune, "_compare", lambda job, table: (2.0, 1.0 if table else 2.0))
    monkeypatch.setattr(
        tune._Bench,
        "microseconds",
        lambda bench, table: {k: 2 - (table.get(k) == label) for k in measure(bench, table)},
    )
    return label


def test_later_sessions_use_the_winner(pumice, favourite, tmp_path):
    result = pumice("tune", "model.onnx", "--json").json
    assert [change["variant"] for change in result["changes"]] == [favourite]
    assert (result["wrong_variants"], result["complete"]) == ([], True)
    assert Path(result["file"]).is_relative_to(tmp_path / "cache" / "pumice")
    assert dispatch_of()["variant"] == favourite
    assert dispatch_of(cache_dir=tmp_path / "other")["variant"] != favourite
    assert "2.00 times the speed" in pumice("tune", "model.onnx").text, "it starts from the defaults again"


def test_a_damaged_or_stale_table_is_ignored(pumice, favourite, tmp_path):
    folder = tmp_path / "a b é"
    tuning = "tune", "model.onnx", "--option", f"cache_dir={folder}", "--json"
    file = Path(pumice(*tuning).json["file"])
    table = file.read_text()
    (key,) = json.loads(table)
    for text in ["", table[:-3], "[" * 100_000, f'["{key}"]', f'{{"{key}": 1}}', f'{{"{key}": "no such variant"}}']:
        file.write_text(text)
        assert dispatch_of(cache_dir=folder)["variant"] != favourite
    file.write_text('{"of another model": "stays", "damaged": 1}')
    pumice(*tuning)
    assert json.loads(file.read_text()) == {"of another model": "stays", key: favourite}
    assert dispatch_of(cache_dir=folder)["variant"] == favourite


def test_a_table_that_does_not_help_the_whole_model_is_dropped(pumice, favourite, monkeypatch):
    pumice("tune", "model.onnx")
    monkeypatch.setattr(tune, "_compare", lambda job, table: (2.0, 2.0))
    assert "Nothing was clearly faster" in pumice("tune", "model.onnx").text
    assert dispatch_of()["variant"] != favourite


def test_with_the_real_clock(pumice):
    result = pumice("tune", save(SUMS), "--option", "cache_dir=cache", "--json").json
    assert 0 < result["after_ms"] <= result["before_ms"] and result["wrong_variants"] == []


def test_random_outputs_cannot_be_checked(pumice):
    model = save("noise (float[64] x) => (float[64] y) { y = RandomNormalLike(x) }")
    assert "differ from run to run" in pumice("tune", model, "--option", "cache_dir=cache").error
