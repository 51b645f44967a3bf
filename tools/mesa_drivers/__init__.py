"""Mesa's Vulkan drivers on a machine that has none of their GPUs. docs/gpus.md says what they are for.

Mesa's drm-shim answers a driver in the kernel's place. So its device queries and its shader compiler are the real
ones, but nothing executes. The drivers are Debian's, unpacked into build/mesa, and nothing is installed.
"""
