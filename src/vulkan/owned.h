// RAII ownership of Vulkan objects. It is declared without Vulkan's header, so that the layers above never see that.
#pragma once

#include <memory>

struct VkCommandBuffer_T;
struct VkCommandPool_T;
struct VkFence_T;
struct VkPipeline_T;
struct VkPipelineCache_T;
struct VkPipelineLayout_T;
struct VkQueryPool_T;
struct VkShaderModule_T;

namespace pumice::vulkan {

static_assert(sizeof(void*) == 8, "Vulkan's handles are pointers only on 64-bit systems");

struct Context;

struct Destroy {
  const Context* context = nullptr;

  void operator()(VkCommandPool_T* pool) const;
  void operator()(VkFence_T* fence) const;
  void operator()(VkPipeline_T* pipeline) const;
  void operator()(VkPipelineCache_T* cache) const;
  void operator()(VkPipelineLayout_T* layout) const;
  void operator()(VkQueryPool_T* pool) const;
  void operator()(VkShaderModule_T* shader) const;
};

template <typename Object>
using Owned = std::unique_ptr<Object, Destroy>;

}  // namespace pumice::vulkan
