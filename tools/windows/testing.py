"""Tests the wheel and the zip under Wine."""

import shutil
import sys

from . import wine
from .common import CHECKOUT, DIST, PLUGIN, ROOT, TOOLCHAIN, TOOLCHAIN_FILE, afresh, only, run

TESTS = CHECKOUT / "tests"
# Wine keeps a Windows program's variables from the Vulkan loader of its children, so these get a Wine of their own.
WITHOUT_A_DRIVER = "without_a_driver"


def pytest(*arguments: str, **variables: str) -> None:
    """On drive Z:, where the paths in Linux's variables, such as that of its certificates, mean the same."""
    scratch = f"--basetemp={wine.windows_path(ROOT / 'scratch')}"
    wine.run(wine.PYTHON, "-m", "pytest", "-q", "-rsfE", "-p", "no:cacheprovider", scratch, *arguments, **variables)


def test_core() -> None:
    run("cmake", "--build", PLUGIN, "--target", "pumice_tests")
    wine.run(PLUGIN / "pumice_tests.exe", "--gtest_brief=1")


def test_zip() -> None:
    """Builds tests/package as an application would: against the zip, and ONNX Runtime's DLL from its wheel."""
    build = ROOT / "package"
    shutil.unpack_archive(only(DIST, "*win_amd64.zip"), afresh(build / "prefix"))
    prefix = only(build / "prefix", "*")
    ort = wine.SITE_PACKAGES / "onnxruntime" / "capi" / "onnxruntime.dll"
    definitions = {
        "CMAKE_FIND_ROOT_PATH": f"{prefix};{TOOLCHAIN}",
        "CMAKE_PREFIX_PATH": prefix,
        "ONNXRUNTIME_LIBRARY": ort,
        "Vulkan_LIBRARY": wine.VULKAN_LOADER,
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    run(
        "cmake",
        "-GNinja",
        "--log-level=WARNING",
        "-S",
        TESTS / "package",
        "-B",
        build,
        "--toolchain",
        TOOLCHAIN_FILE,
        *options,
    )
    run("cmake", "--build", build)
    for library in (only(prefix, "bin/*.dll"), ort, *wine.PYTHON.parent.glob("*140*.dll")):
        shutil.copy(library, build)
    pytest("tests/package")


def test_wheel(*arguments: str) -> None:
    options = ["--quiet", "--no-index", "--no-deps", "--force-reinstall", "--no-warn-script-location"]
    wine.run(wine.PYTHON, "-m", "pip", "install", *options, only(DIST, "*win_amd64.whl"))
    if arguments:
        pytest(*arguments)
        return
    pytest("-n2", "-m", "smoke or windows", "-k", f"not {WITHOUT_A_DRIVER}", "tests/python")
    files = ["tests/python/command/test_command.py", "tests/python/provider/test_devices.py"]
    pytest("-k", WITHOUT_A_DRIVER, *files, VK_DRIVER_FILES="/no/such/driver")


def test(*arguments: str) -> None:
    """With arguments, it runs only pytest on the wheel."""
    if not arguments:
        run(sys.executable, "-m", "pytest", "-q", TESTS / "windows")
        test_core()
        test_zip()
    test_wheel(*arguments)
