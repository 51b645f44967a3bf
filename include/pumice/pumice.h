/* Pumice's C API: running on the application's own Vulkan device, sharing buffers with it, and reading counters.
 *
 * Running a model needs none of this, only ONNX Runtime's own API, and graph.h runs graphs without that. Every function
 * may be called from any thread. Later versions only add to this header. */
#ifndef PUMICE_PUMICE_H
#define PUMICE_PUMICE_H

#include <stddef.h>
#include <stdint.h>
#include <vulkan/vulkan_core.h>

#define PUMICE_API_VERSION 2

/* The provider's name in ONNX Runtime. */
#define PUMICE_EP_NAME "PumiceExecutionProvider"

#if !defined(_WIN32)
#define PUMICE_API __attribute__((visibility("default")))
#elif defined(onnxruntime_ep_pumice_EXPORTS)
#define PUMICE_API __declspec(dllexport)
#else
#define PUMICE_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum PumiceResult {
  PUMICE_OK = 0,
  PUMICE_INVALID_ARGUMENT = 1,
  PUMICE_UNSUPPORTED = 2, /* The device lacks something that Pumice needs. */
  PUMICE_OUT_OF_MEMORY = 3,
  PUMICE_FAILED = 4,
  PUMICE_OVERFLOW = 5 /* Only from PumiceCheckRecording. */
} PumiceResult;

/* The PUMICE_API_VERSION of the library. */
PUMICE_API uint32_t PumiceApiVersion(void);

/* The absolute path of the library, for ONNX Runtime's RegisterExecutionProviderLibrary. */
#ifdef _WIN32
typedef wchar_t PumicePathChar;
#else
typedef char PumicePathChar;
#endif
PUMICE_API const PumicePathChar* PumiceLibraryPath(void);

/* The message of this thread's latest failure, in UTF-8. It is valid until the next one. */
PUMICE_API const char* PumiceLastError(void);

/* Reads a counter of the whole process. "submits", "waits", "shaders_compiled" and "programs_built" count up;
 * "device_bytes" and "staging_bytes" are the bytes held now. */
PUMICE_API PumiceResult PumiceGetCounter(const char* name, int64_t* value);

/* A GPU as the application sees it. The instance's apiVersion is 1.2 or later. */
typedef struct PumicePhysicalDevice {
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance;
  VkPhysicalDevice handle;
} PumicePhysicalDevice;

/* What to enable in a VkDeviceCreateInfo for Pumice to run at full speed. */
typedef struct PumiceRequirements {
  /* A chain for pNext. It holds VkPhysicalDeviceVulkan11Features and VkPhysicalDeviceVulkan12Features, and the
   * application may turn on more in it or link more to it. */
  VkPhysicalDeviceFeatures2* features;
  const char* const* extensions;
  uint32_t extension_count;
  uint32_t queue_family; /* One that computes. Any such family will do. */
} PumiceRequirements;

PUMICE_API PumiceResult PumiceGetRequirements(const PumicePhysicalDevice* gpu, PumiceRequirements** requirements);
PUMICE_API void PumiceReleaseRequirements(PumiceRequirements* requirements);

/* Makes `device` and `queue` the ones that Pumice uses for that GPU, and gives the GPU's device_id. `create_info` is
 * what the device was created with: Pumice uses only the features that it enables, and does not keep it. The GPU must
 * have no session and no tensor. */
PUMICE_API PumiceResult PumiceAttachDevice(const PumicePhysicalDevice* gpu, VkDevice device,
                                           const VkDeviceCreateInfo* create_info, uint32_t queue_family, VkQueue queue,
                                           uint32_t* device_id);

/* Destroys all that Pumice made on the device, which the application may then destroy. The GPU must have no session,
 * no tensor and no wrapped buffer. */
PUMICE_API PumiceResult PumiceDetachDevice(uint32_t device_id);

/* Vulkan lets one thread at a time use a queue. Hold this lock around the application's own calls on the attached
 * queue, and call neither ONNX Runtime nor Pumice meanwhile.
 *
 * Work on that queue needs no barrier against Pumice's: a run sees all that was submitted before it began, and what
 * is submitted after it has returned sees its outputs. */
PUMICE_API PumiceResult PumiceLockQueue(uint32_t device_id);
PUMICE_API PumiceResult PumiceUnlockQueue(uint32_t device_id);

/* Gives a pointer that stands for the first `size` bytes of `buffer`, to make ONNX Runtime's tensors with. The host
 * cannot read through it. `size`, and any offset added to the pointer, are multiples of 16. The buffer's usage has
 * SHADER_DEVICE_ADDRESS, TRANSFER_SRC and TRANSFER_DST, and it shares no memory with another wrapped buffer. */
PUMICE_API PumiceResult PumiceWrapBuffer(uint32_t device_id, VkBuffer buffer, VkDeviceSize size, void** data);

/* Call it when no tensor uses `data` any more, and before the buffer is destroyed. */
PUMICE_API PumiceResult PumiceUnwrapBuffer(void* data);

/* Finds the buffer behind the data pointer of a tensor on an attached device. The application may read and write the
 * tensor's bytes there, between runs, and its work on them must have finished before the tensor is released. The
 * buffer's usage has STORAGE_BUFFER and the three above. */
PUMICE_API PumiceResult PumiceGetTensorBuffer(const void* data, VkBuffer* buffer, VkDeviceSize* offset);

/* For Pumice's own Python package. It may change in any release. */
PUMICE_API const char* PumiceInternal(const char* request);

#ifdef __cplusplus
}
#endif

#endif
