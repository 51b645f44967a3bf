"""EPContext models: writing them, opening them elsewhere, and files that are damaged."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice
import pytest
import xxhash

from support.command import layers, save_layers
from support.devices import device_in_use
from support.graphs import assert_close, normal, on_cpu
from support.sessions import CPU_ONLY, floats, gpu_only, model, run_script

# Written by the first release that had the format. It must never be written again.
VERSION_1 = Path(__file__).with_name("compiled_version_1.onnx")
HEADER = struct.Struct("<8sQQQQQ")
X = normal(5, 4)


def compile_to(output: Path, source: str | Path | bytes, embed: bool = False, **settings: str) -> Path:
    options = ort.SessionOptions()
    options.add_provider_for_devices(onnxruntime_ep_pumice.devices()[:1], settings)
    ort.ModelCompiler(options, source, embed_compiled_data_into_model=embed).compile_to_file(str(output))
    return output


def quietly(source: Path | bytes, **settings: str) -> ort.InferenceSession:
    options = gpu_only()
    options.log_severity_level = 4
    return onnxruntime_ep_pumice.session(source, sess_options=options, **settings)


def shaders_compiled_by(path: Path, *batches: int) -> int:
    """In a new process, with no cache."""
    code = f"""
        session = pumice.session({str(path)!r}, cache_dir="")
        for batch in {batches}:
            session.run(None, {{"x": np.ones((batch, 4), np.float32)}})
        print(pumice.stats()["shaders_compiled"])
    """
    return int(run_script(code).stdout)


@pytest.mark.windows
@pytest.mark.parametrize("embed", [False, True])
def test_it_needs_neither_its_original_nor_its_folder(pumice, tmp_path: Path, embed: bool) -> None:
    source = save_layers(tmp_path / "première.onnx")
    flags = ["--for", "batch=5", "--for", "batch = 1", *["--embed"] * embed]
    assert "modèle.onnx" in pumice("compile", str(source), "-o", str(tmp_path / "ici" / "modèle.onnx"), *flags).text
    source.unlink()
    folder = (tmp_path / "ici").rename(tmp_path / "là")
    assert len(list(folder.iterdir())) == (1 if embed else 2)
    for batch in (5, 33, 0):
        x = normal(batch, 4)
        assert_close(quietly(folder / "modèle.onnx").run(None, {"x": x}), [layers(x)])
    assert shaders_compiled_by(folder / "modèle.onnx", 1, 5) == 0


def test_the_command_and_the_precision_that_it_was_given(pumice) -> None:
    assert "free dimensions 'batch'" in pumice("compile", save_layers(), "-o", "free.onnx").err
    assert "free dimensions, which are 'batch'" in pumice("compile", "model.onnx", "-o", "a", "--for", "bach=1").error
    Path("cpu.onnx").write_bytes(model(f"cpu (float[2] x) => (float[2] y) {{ y = {CPU_ONLY}(x) }}"))
    assert "no node that Pumice can compile" in pumice("compile", "cpu.onnx", "-o", "none.onnx").error
    assert "the model itself" in pumice("compile", "model.onnx", "-o", "model.onnx").error
    assert "compiled already" in pumice("compile", "free.onnx", "-o", "again.onnx", "--for", "batch=1").error
    assert (
        "half.onnx"
        in pumice("compile", "model.onnx", "-o", "out/half.onnx", "--dim", "batch=5", "--precision", "fp16").text
    )
    assert "give its original" in pumice("check", "out/half.onnx").error
    assert "CPU" not in pumice("bench", "out/half.onnx", "--runs", "1").text
    path = Path("out/half.onnx").absolute()
    assert shaders_compiled_by(path, 5) == 0 < shaders_compiled_by(path.parents[1] / "free.onnx", 5)
    (half,) = quietly(path).run(None, {"x": X})
    assert 1e-5 < abs(half - layers(X)).max() < 0.05
    assert_close(quietly(path, precision="fp32").run(None, {"x": X}), [layers(X)])
    with device_in_use("no_float16"):
        assert_close(quietly(path).run(None, {"x": X}), [layers(X)])


def test_a_session_that_writes_one_also_runs(tmp_path: Path) -> None:
    """Its partitions lie around a node for the CPU, and one has an If and a weight that both share."""
    source = model(f"""
        parts (float[n] x, bool c) => (float[n] y, float[n] a) <float[1] w = {{3}}> {{
            a = Mul(x, w)
            b = {CPU_ONLY}(a)
            y = If(c) <then_branch = t () => (float[n] p) {{ p = Add(b, w) }},
                       else_branch = e () => (float[n] q) {{ q = Sub(b, x) }}>
        }}""")
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(tmp_path / "parts.onnx"))
    sessions = (
        onnxruntime_ep_pumice.session(source, sess_options=options),
        onnxruntime_ep_pumice.session(tmp_path / "parts.onnx"),
    )
    assert [node.op_type for node in onnx.load(tmp_path / "parts.onnx").graph.node].count("EPContext") >= 1
    for session in sessions:
        for condition in (True, False):
            inputs = {"x": floats(-1, 2), "c": np.array(condition)}
            assert_close(session.run(None, inputs), on_cpu(source).run(None, inputs))


@pytest.mark.parametrize("shared", [False, True])
def test_a_loop_reads_a_weight_from_outside_its_body(tmp_path: Path, shared: bool) -> None:
    source = model(f"""
        loop (float[2] x, int64 count) => (float[2] y) <float[2] v = {{4, 5}}, float[2] w = {{2, 3}}> {{
            a = Mul(x, v)
            b = {"Mul(a, w)" if shared else "Neg(a)"}
            y = Loop(count, , b) <body = step (int64 i, bool go, float[2] sum) => (bool on, float[2] next) {{
                on = Identity(go)
                next = Add(sum, w)
            }}>
        }}""")
    inputs = {"x": floats(-1, 2), "count": np.array(3)}
    session = onnxruntime_ep_pumice.session(compile_to(tmp_path / "loop.onnx", source))
    assert_close(session.run(None, inputs), on_cpu(source).run(None, inputs))


def test_the_file_of_another_model_is_refused(tmp_path: Path) -> None:
    def scaling(name: str, factor: int) -> Path:
        text = f"scale (float[2] x) => (float[2] y) <float[1] w = {{{factor}}}> {{ y = Mul(x, w) }}"
        return compile_to(tmp_path / name, model(text))

    kept = scaling("a.onnx", 2).rename(tmp_path / "kept.onnx")
    paths = {factor: scaling(name, factor) for factor, name in [(3, "a.onnx"), (4, "a.v1"), (5, "a.v2")]}
    for factor, path in paths.items():
        assert_close(quietly(path).run(None, {"x": floats(1, 2)}), [factor * floats(1, 2)])
    with pytest.raises(Exception, match="written for another compiled model"):
        quietly(kept)


def test_the_command_spares_the_weights_of_its_source(pumice) -> None:
    proto = onnx.load_from_string(model("wide (float[2] x) => (float[2] y, double[512] z) { y = Neg(x) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(512.0), "z"))
    onnx.save(proto, "source.onnx", save_as_external_data=True, location="out.onnx.data")
    assert "holds the weights" in pumice("compile", "source.onnx", "-o", "out.onnx").error
    assert not Path("out.onnx").exists()
    np.testing.assert_array_equal(np.fromfile("out.onnx.data"), np.arange(512.0))


def test_another_gpu_compiles_what_it_needs(tmp_path: Path) -> None:
    path = compile_to(tmp_path / "a.onnx", save_layers(tmp_path / "model.onnx"), compile_for="batch=5")
    with device_in_use("no_matrix,no_subgroups,minimum_limits"):
        assert_close(quietly(path).run(None, {"x": X}), [layers(X)])


@pytest.mark.windows
def test_version_1() -> None:
    """It has shaders for a driver of the past, and every kind of attribute that ONNX Runtime hands over."""
    y, filled, hidden = quietly(VERSION_1).run(None, {"x": np.float32([[[1, -2, 3]]])})
    assert_close([y, filled], [np.float32([[[1.5, 1.5, -0.5, 9.5]]]), np.full((1, 1, 3), 7, np.int32)])
    assert_close([hidden], [np.float32([[[1.5]]])])


class Stored:
    """A compiled model whose file can be rewritten."""

    def __init__(self, folder: Path) -> None:
        (folder / "model").mkdir()
        self.path = compile_to(folder / "model" / "a.onnx", save_layers(folder / "model.onnx"))
        (self.file,) = self.path.parent.glob("*.bin")
        self.bytes = self.file.read_bytes()
        _, _, manifest_bytes, data_bytes, *_ = HEADER.unpack_from(self.bytes)
        self.manifest, self.data = self.bytes[HEADER.size :][:manifest_bytes], self.bytes[-data_bytes:]

    def with_manifest(self, manifest: bytes) -> bytes:
        """With a right checksum, so that the parser gets to see it."""
        checksum = xxhash.xxh3_128_intdigest(manifest)
        start = HEADER.pack(b"PUMICE\r\n", 1, len(manifest), len(self.data), *divmod(checksum, 2**64)) + manifest
        return start + bytes(-len(start) % 64) + self.data

    def write(self, contents: bytes) -> None:
        """The node is given the checksum that is in the header."""
        self.file.write_bytes(contents)
        *_, high, low = HEADER.unpack_from(contents.ljust(HEADER.size))
        proto = onnx.load(self.path)
        (notes,) = (each for each in proto.graph.node[0].attribute if each.name == "notes")
        notes.s = f"{high:016x}{low:016x}".encode()
        onnx.save(proto, self.path)

    def failure(self, contents: bytes) -> str | None:
        self.write(contents)
        try:
            quietly(self.path)
        except Exception as error:
            return str(error)
        return None


@pytest.fixture
def stored(tmp_path: Path) -> Stored:
    return Stored(tmp_path)


def test_damage_is_named(stored: Stored) -> None:
    whole = stored.bytes
    assert stored.failure(stored.with_manifest(stored.manifest)) is None
    for length in (0, 7, 47, 48, 100, len(whole) - 1):
        assert "is damaged" in stored.failure(whole[:length])
    for place in (0, 17, 31, 40, 60, len(whole) - len(stored.data)):
        assert "is damaged" in stored.failure(whole[:place] + bytes([whole[place] ^ 64]) + whole[place + 1 :])
    assert "format version 2" in stored.failure(whole[:8] + b"\2" + whole[9:])
    assert "is damaged" in stored.failure(stored.with_manifest(b"[" * 200_000 + b"]" * 200_000))
    stored.file.unlink()
    with pytest.raises(Exception, match="needs the file"):
        quietly(stored.path)


def places_in(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places_in(value[key], (*path, key))


def test_fuzzed_manifests(stored: Stored) -> None:
    """Each value in turn is replaced. The model then fails with a message, or it opens and may run."""
    strangers = [None, -1, 0, 7, 2**31, 2**63 - 1, 2**64 - 1, 0.5, "", "x", "Relu", "\u0100", [], [[]], [2**40] * 2, {}]
    random, refused = np.random.default_rng(0), 0
    places = list(places_in(json.loads(stored.manifest)))[1:]
    for *parents, key in places * 4:
        parent = manifest = json.loads(stored.manifest)
        for each in parents:
            parent = parent[each]
        parent[key] = strangers[random.integers(len(strangers))]
        stored.write(stored.with_manifest(json.dumps(manifest).encode()))
        try:
            quietly(stored.path).run(None, {"x": X})
        except Exception as error:
            assert "ONNXRuntimeError" in str(error)
            refused += 1
    assert 2 * len(places) < refused < 4 * len(places)
    assert stored.failure(stored.bytes) is None


def test_a_path_cannot_leave_the_folder(stored: Stored, tmp_path: Path) -> None:
    (tmp_path / "outside.bin").write_bytes(stored.bytes)
    names = ["../outside.bin", str(tmp_path / "outside.bin"), "a/../../outside.bin"]
    if os.name == "posix":
        (stored.path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
        (stored.path.parent / "up").symlink_to(tmp_path)
        names += ["link.bin", "up/outside.bin"]
    proto = onnx.load(stored.path)
    (contents,) = (each for each in proto.graph.node[0].attribute if each.name == "ep_cache_context")
    for name in names:
        contents.s = name.encode()
        onnx.save(proto, stored.path)
        with pytest.raises(Exception, match="outside its folder"):
            quietly(stored.path)
