"""Fails unless a Vulkan mistake stops the process. The loader silently skips a layer that it cannot load."""

import signal
import subprocess
import sys

# onnxruntime comes first, as in the tests. The zeroed VkInstanceCreateInfo has the wrong sType.
MISTAKE = """
import ctypes, onnxruntime
vulkan = ctypes.CDLL("libvulkan.so.1")
vulkan.vkCreateInstance(ctypes.create_string_buffer(64), None, ctypes.byref(ctypes.c_void_p()))
"""


def main() -> None:
    result = subprocess.run([sys.executable, "-c", MISTAKE], capture_output=True, text=True)
    if result.returncode != -signal.SIGTRAP:
        sys.exit(f"{result.stderr}The validation layer missed an invalid call. VK_LOADER_DEBUG=error may say why.")


if __name__ == "__main__":
    main()
