"""An application's own Vulkan device, attached to Pumice: just enough to record a graph and to run it."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from ctypes import Structure, byref, c_float, c_int32, c_uint32, c_uint64, c_void_p, pointer
from typing import Any

from .library import Binding, Handle, call

# From vulkan_core.h.
_STRUCTURE_TYPES = {
    "Application": 0,
    "InstanceCreate": 1,
    "DeviceQueueCreate": 2,
    "DeviceCreate": 3,
    "Submit": 4,
    "MemoryAllocate": 5,
    "FenceCreate": 8,
    "BufferCreate": 12,
    "CommandPoolCreate": 39,
    "CommandBufferAllocate": 40,
    "CommandBufferBegin": 42,
    "MemoryBarrier": 46,
    "MemoryAllocateFlags": 1000060000,
}
_VERSION_1_2 = 1 << 22 | 2 << 12
_TRANSFER_AND_ADDRESS_USAGE = 0x20003
_DEVICE_ADDRESS_FLAG = 2
_RESET_COMMAND_BUFFER = 2
_DEVICE_LOCAL, _HOST_COHERENT = 1, 6
_ALL_STAGES, _HOST_STAGE = 0x10000, 0x4000
_ANY_WRITE, _HOST_READ = 0x10000, 0x2000
_NULL = c_void_p()


def _struct(**members: Any) -> Any:
    """A plain int is a uint32_t."""
    values = {name: c_uint32(value) if isinstance(value, int) else value for name, value in members.items()}
    fields = [(name, type(value)) for name, value in values.items()]
    return type("Struct", (Structure,), {"_fields_": fields})(*values.values())


def _info(kind: str, chain: Any = _NULL, **members: Any) -> Any:
    return pointer(_struct(sType=_STRUCTURE_TYPES[kind], pNext=chain, **members))


class Device:
    def __init__(self) -> None:
        self._loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
        self._cleanup = contextlib.ExitStack()
        about = _info("Application", name=_NULL, version=0, engine=_NULL, engineVersion=0, apiVersion=_VERSION_1_2)
        no_layers = {"layerCount": 0, "layers": _NULL}
        instance = self._make(
            "Instance", _info("InstanceCreate", flags=0, about=about, **no_layers, count=0, names=_NULL)
        )
        self._gpu = c_void_p()
        self._vk("EnumeratePhysicalDevices", instance, byref(c_uint32(1)), byref(self._gpu))

        gpu = _struct(get=ctypes.cast(self._loader.vkGetInstanceProcAddr, c_void_p), instance=instance, gpu=self._gpu)
        handle = Handle("Requirements", "GetRequirements", byref(gpu))
        needs = type(_struct(features=_NULL, extensions=_NULL, count=0, family=0)).from_address(handle.value)
        queue = _info("DeviceQueueCreate", flags=0, family=needs.family, count=1, priorities=pointer(c_float(1)))
        enabled = {"count": needs.count, "extensions": c_void_p(needs.extensions), "features": _NULL}
        info = _info(
            "DeviceCreate", c_void_p(needs.features), flags=0, queueCount=1, queues=queue, **no_layers, **enabled
        )
        self._device, self._queue, device_id = c_void_p(), c_void_p(), c_uint32()
        self._vk("CreateDevice", self._gpu, info, None, byref(self._device))
        self._cleanup.callback(self._loader.vkDestroyDevice, self._device, None)
        self._loader.vkGetDeviceQueue(self._device, needs.family, 0, byref(self._queue))
        call("AttachDevice", byref(gpu), self._device, info, needs.family, self._queue, byref(device_id))
        self.id = device_id.value

        pool = _info("CommandPoolCreate", flags=_RESET_COMMAND_BUFFER, family=needs.family)
        self._pool = self._make("CommandPool", pool, self._device)
        self._fence = self._make("Fence", _info("FenceCreate", flags=0), self._device)

    def close(self) -> None:
        call("DetachDevice", self.id)
        self._cleanup.close()

    def buffer(self, size: int, is_mapped: bool = True) -> tuple[Binding, Any]:
        """All of a new buffer and, if it is mapped, its bytes."""
        room = c_uint64(max(size, 1))
        usage = {"usage": _TRANSFER_AND_ADDRESS_USAGE, "sharing": 0, "familyCount": 0, "families": _NULL}
        buffer = self._make("Buffer", _info("BufferCreate", flags=0, size=room, **usage), self._device)
        needs = _struct(size=c_uint64(), alignment=c_uint64(), types=0)
        self._loader.vkGetBufferMemoryRequirements(self._device, buffer, byref(needs))
        offered = _struct(count=0, types=(c_uint32 * 2 * 32)(), heapCount=0, heaps=(c_uint64 * 2 * 16)())
        self._loader.vkGetPhysicalDeviceMemoryProperties(self._gpu, byref(offered))
        wanted = _HOST_COHERENT if is_mapped else _DEVICE_LOCAL
        index = next(i for i in range(offered.count) if needs.types >> i & 1 and offered.types[i][0] & wanted == wanted)

        flags = _info("MemoryAllocateFlags", flags=_DEVICE_ADDRESS_FLAG, mask=0)
        memory, mapped = c_void_p(), c_void_p()
        allocation = _info("MemoryAllocate", flags, size=c_uint64(needs.size), type=index)
        self._vk("AllocateMemory", self._device, allocation, None, byref(memory))
        self._cleanup.callback(self._loader.vkFreeMemory, self._device, memory, None)
        self._vk("BindBufferMemory", self._device, buffer, memory, c_uint64(0))
        if is_mapped:
            self._vk("MapMemory", self._device, memory, c_uint64(0), room, 0, byref(mapped))
        return Binding(buffer, 0, size), mapped.value and (ctypes.c_char * size).from_address(mapped.value)

    def copy(self, commands: c_void_p, to: Binding, source: Binding) -> None:
        region = (c_uint64 * 3)(source.offset, to.offset, source.size)
        self._loader.vkCmdCopyBuffer(commands, c_void_p(source.buffer), c_void_p(to.buffer), 1, region)

    def commands(self) -> c_void_p:
        commands = c_void_p()
        info = _info("CommandBufferAllocate", pool=self._pool, level=0, count=1)
        self._vk("AllocateCommandBuffers", self._device, info, byref(commands))
        return commands

    @contextlib.contextmanager
    def recording(self, commands: c_void_p) -> Iterator[None]:
        """In the end, all writes are made visible to the host."""
        self._vk("BeginCommandBuffer", commands, _info("CommandBufferBegin", flags=0, inheritance=_NULL))
        try:
            yield
        finally:
            barrier = _info("MemoryBarrier", source=_ANY_WRITE, target=_HOST_READ)
            self._loader.vkCmdPipelineBarrier(commands, _ALL_STAGES, _HOST_STAGE, 0, 1, barrier, 0, None, 0, None)
            self._vk("EndCommandBuffer", commands)

    def runner(self, *commands: c_void_p) -> Callable[[], None]:
        """A function that submits them, and spins until they have finished."""
        no_waits = {"waitCount": 0, "waits": _NULL, "stages": _NULL}
        buffers = pointer((c_void_p * len(commands))(*commands))
        info = _info("Submit", **no_waits, count=len(commands), buffers=buffers, signalCount=0, signals=_NULL)

        def run() -> None:
            self._vk("QueueSubmit", self._queue, 1, info, self._fence)
            while self._vk("GetFenceStatus", self._device, self._fence):
                pass
            self._vk("ResetFences", self._device, 1, byref(self._fence))

        return run

    def _vk(self, name: str, *arguments: object) -> int:
        result = c_int32(getattr(self._loader, f"vk{name}")(*arguments)).value
        if result < 0:
            raise RuntimeError(f"vk{name} failed with {result}")
        return result

    def _make(self, kind: str, info: Any, *parent: c_void_p) -> c_void_p:
        handle = c_void_p()
        self._vk(f"Create{kind}", *parent, info, None, byref(handle))
        self._cleanup.callback(lambda: getattr(self._loader, f"vkDestroy{kind}")(*parent, handle, None))
        return handle
