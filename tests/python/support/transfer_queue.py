"""Controls the Vulkan layer of tests/layer/transfer_queue.cc, which gives any device a slow transfer queue."""

import ctypes

import pytest

from support.layers import loaded


class TransferQueue:
    def held_submissions(self) -> int:
        """Those that nothing has waited for. A GPU that has a transfer queue of its own never uses the layer's."""
        count = loaded("transfer_queue").held_submissions
        count.restype = ctypes.c_int64
        return int(count())


@pytest.fixture
def transfer_queue() -> TransferQueue:
    """For a test that is marked `isolated`. Its process then runs under the layer."""
    return TransferQueue()
