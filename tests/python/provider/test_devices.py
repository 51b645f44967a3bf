"""The device list, the choice among devices, and machines with none."""

from pathlib import Path

import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, assert_matches_cpu, floats, gpu_only, run_script

INPUTS = {"a": floats(1, 2, 3), "b": floats(10, 20, 30)}
KINDS = ["discrete", "integrated", "other", "software"]


def kinds() -> list[str]:
    return [device.ep_metadata["kind"] for device in pumice.devices()]


@pytest.mark.smoke
def test_devices_are_described_and_fastest_first() -> None:
    assert kinds()
    assert kinds() == sorted(kinds(), key=KINDS.index)
    for device_id, device in enumerate(pumice.devices()):
        assert device.device.type == ort.OrtHardwareDeviceType.GPU
        assert device.ep_options == {"device_id": str(device_id)}
        assert device.ep_metadata["name"]
        assert device.ep_metadata["driver"]
        assert int(device.ep_metadata["memory_bytes"]) > 0
        assert device.ep_metadata["cooperative_matrix"] in ("0", "1")


def test_every_device_runs() -> None:
    for device_id in range(len(pumice.devices())):
        session = pumice.session(ADD, sess_options=gpu_only(), device_id=device_id)
        assert session.get_input_memory_infos()[0].device_id == device_id
        assert_matches_cpu(session, ADD, INPUTS)


def test_a_missing_device_lists_the_real_ones() -> None:
    with pytest.raises(ValueError, match="device_id=99") as error:
        pumice.session(ADD, device_id=99)
    assert pumice.devices()[0].ep_metadata["name"] in str(error.value)


def test_minimum_power_prefers_an_integrated_gpu() -> None:
    session = pumice.session(ADD, performance_preference="minimum_power")
    expected = kinds().index("integrated") if "integrated" in kinds() else 0
    assert session.get_input_memory_infos()[0].device_id == expected


def test_the_gpu_filter_excludes_software_drivers() -> None:
    if kinds()[0] == "software":
        with pytest.raises(ValueError, match="device_filter=gpu"):
            pumice.session(ADD, device_filter="gpu")
    else:
        pumice.session(ADD, device_filter="gpu")


def test_an_option_that_disagrees_with_onnx_runtimes_pick() -> None:
    options = ort.SessionOptions()
    options.add_provider_for_devices(pumice.devices()[:1], {"device_id": "1"})
    with pytest.raises(Exception, match="device_id disagrees with device 0"):
        ort.InferenceSession(ADD, options, enable_fallback=False)


def test_listing_devices_holds_no_device_memory() -> None:
    run_script("""
        assert pumice.devices()
        assert not any(pumice.stats().values())
    """)


@pytest.mark.smoke
def test_without_a_driver(tmp_path: Path) -> None:
    code = """
        pumice.register()
        pumice.register()
        assert pumice.devices() == []
        assert pumice.stats()["submits"] == 0
        try:
            pumice.session(ADD)
        except RuntimeError as error:
            print(error)
    """
    missing = str(tmp_path / "no_driver.json")
    result = run_script(code, VK_DRIVER_FILES=missing, VK_ICD_FILENAMES=missing)
    assert "Vulkan" in result.stdout
    assert "driver" in result.stdout
    log = result.stderr.replace("\0", "")  # On Windows, ORT logs in UTF-16.
    assert result.stdout.splitlines()[0] in log  # Registration warns those who do not call session().


def test_a_software_driver_must_be_allowed() -> None:
    if kinds() != ["software"]:
        pytest.skip("this machine has a GPU")
    code = """
        assert pumice.devices() == []
        try:
            pumice.session(ADD)
        except RuntimeError as error:
            print(error)
    """
    assert "PUMICE_ALLOW_SOFTWARE=1" in run_script(code, unset=["PUMICE_ALLOW_SOFTWARE"]).stdout
