"""Controls the Vulkan layer of tests/layer/transfer_queue.cc, which gives any device a transfer queue."""

import ctypes

import pytest

from support.layers import loaded


class TransferQueue:
    def submissions(self) -> int:
        """On that queue, or on the GPU's own transfer queue if it has one."""
        count = loaded("transfer_queue").transfer_submissions
        count.restype = ctypes.c_int64
        return int(count())


@pytest.fixture
def transfer_queue() -> TransferQueue:
    """For a test that is marked `isolated`. Its process then runs under the layer."""
    return TransferQueue()
