#include "vulkan/pipeline.h"

#include "vulkan/context.h"
#include "vulkan/query/rounding_mode.h"
#include "vulkan/spills.h"

namespace pumice::vulkan {
namespace {

Owned<VkPipelineCache_T> open_cache(const Context& context, std::span<const std::byte> data) {
  const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                       .initialDataSize = data.size(),
                                       .pInitialData = data.empty() ? nullptr : data.data()};
  return context.create(context.vk.vkCreatePipelineCache, info, "create a pipeline cache");
}

// Empty if the driver will not say.
std::vector<std::byte> contents_of(const Context& context, VkPipelineCache cache) {
  size_t size = 0;
  if (context.vk.vkGetPipelineCacheData(context.device, cache, &size, nullptr) != VK_SUCCESS) return {};
  std::vector<std::byte> data(size);
  if (context.vk.vkGetPipelineCacheData(context.device, cache, &size, data.data()) != VK_SUCCESS) return {};
  data.resize(size);
  return data;
}

// A compute pipeline has one executable.
int64_t spills_of(const Context& context, VkPipeline pipeline) {
  const VkPipelineExecutableInfoKHR executable{.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                               .pipeline = pipeline};
  return spills_in(enumerate<VkPipelineExecutableStatisticKHR>(
      [&](uint32_t* count, VkPipelineExecutableStatisticKHR* items) {
        return context.vk.vkGetPipelineExecutableStatisticsKHR(context.device, &executable, count, items);
      },
      {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR}));
}

}  // namespace

Pipeline::Pipeline(Device& device, std::span<const uint32_t> spirv, const PipelineSettings& settings,
                   std::vector<std::byte>* driver_cache) {
  const Context& context = device.context();
  const std::vector<uint32_t> words = with_rounding_for(context.widths_tied_to_float16, spirv);
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = std::span(words).size_bytes(),
                                      .pCode = words.data()};
  const auto shader = context.create(context.vk.vkCreateShaderModule, code, "load a shader");
  const auto cache = driver_cache != nullptr ? open_cache(context, *driver_cache) : nullptr;

  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader.get(),
                .pName = "main"},
      .layout = context.pipeline_layout.get(),
  };
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo required_size{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(settings.subgroup_size)};
  const VkBool32 yes = VK_TRUE;
  const VkSpecializationMapEntry entry{.constantID = 0, .offset = 0, .size = sizeof yes};
  const VkSpecializationInfo divisible{
      .mapEntryCount = 1, .pMapEntries = &entry, .dataSize = sizeof yes, .pData = &yes};
  if (settings.is_divisible) info.stage.pSpecializationInfo = &divisible;
  if (context.reports_spills) info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  if (settings.subgroup_size != 0) {
    if (context.can_require_subgroup_size) info.stage.pNext = &required_size;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }

  VkPipeline pipeline = VK_NULL_HANDLE;
  context.check(context.vk.vkCreateComputePipelines(context.device, cache.get(), 1, &info, nullptr, &pipeline),
                "compile a shader");
  pipeline_ = {pipeline, Destroy{&context}};
  context.label(VK_OBJECT_TYPE_PIPELINE, pipeline, settings.label);
  if (context.reports_spills) spills_ = spills_of(context, pipeline);
  if (driver_cache != nullptr && driver_cache->empty()) *driver_cache = contents_of(context, cache.get());
}

}  // namespace pumice::vulkan
