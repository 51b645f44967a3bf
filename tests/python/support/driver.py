"""Controls the Vulkan layer of tests/layer/driver.cc, which lets a test watch the driver and make it fail."""

import ctypes
import functools

import pytest

from support.layers import loaded


class Driver:
    """The layer's controls. driver.cc describes them."""

    @functools.cached_property
    def _layer(self) -> ctypes.CDLL:
        layer = loaded("driver")
        layer.memory_in_use.restype = ctypes.c_int64
        layer.take_trace.restype = ctypes.c_char_p
        return layer

    def fail_allocations(self, successes: int, failures: int) -> None:
        self._layer.fail_allocations(ctypes.c_int64(successes), ctypes.c_int64(failures))

    def lose_device_in(self, function: str) -> None:
        self._layer.lose_device_in(function.encode())

    def set_memory_capacity(self, size: int) -> None:
        self._layer.set_memory_capacity(ctypes.c_int64(size))

    def memory_in_use(self) -> int:
        return int(self._layer.memory_in_use())

    def take_trace(self) -> list[tuple[str, str]]:
        """Each function that was called since the last time, with its text."""
        lines = self._layer.take_trace().decode().split("\f")[:-1]
        return [(function, text) for function, text in (line.split("\t") for line in lines)]

    def take_calls(self) -> list[str]:
        return [function for function, _ in self.take_trace()]


@pytest.fixture
def driver() -> Driver:
    """For a test that is marked `isolated`. Its process then runs under the layer."""
    return Driver()
