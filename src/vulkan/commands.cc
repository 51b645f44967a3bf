#include "vulkan/commands.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "vulkan/context.h"

namespace pumice::vulkan {
namespace {

VkBuffer buffer_of(Region region) {
  ensure(region.buffer != nullptr && region.offset >= 0 && region.bytes >= 0 &&
             region.bytes <= region.buffer->size() - region.offset,
         "a region lies inside its buffer");
  return region.buffer->handle();
}

}  // namespace

Timestamps::Timestamps(Device& device, uint32_t count) : context_(&device.context()), count_(count) {
  if (context_->timestamp_bits == 0) fail(Fault::kUnsupported, "{} cannot time its work", device.profile().name);
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = std::max(count, 1U)};
  pool_ = context_->create(context_->vk.vkCreateQueryPool, info, "create timestamps");
}

std::vector<double> Timestamps::microseconds() const {
  if (count_ == 0) return {};
  struct Reading {
    uint64_t ticks;
    uint64_t available;
  };
  std::vector<Reading> readings(count_);
  context_->check(context_->vk.vkGetQueryPoolResults(context_->device, pool_.get(), 0, count_, count_ * sizeof(Reading),
                                                     readings.data(), sizeof(Reading),
                                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT),
                  "read timestamps");

  const uint64_t valid_bits = UINT64_MAX >> (64 - context_->timestamp_bits);  // The clock wraps at this mask.
  std::vector<double> times(count_);
  std::ranges::transform(readings, times.begin(), [&](const Reading& reading) {
    if (reading.available == 0) return std::numeric_limits<double>::quiet_NaN();
    const uint64_t ticks = (reading.ticks - readings.front().ticks) & valid_bits;
    return static_cast<double>(ticks) * context_->nanoseconds_per_tick / 1000;
  });
  return times;
}

CommandPool::CommandPool(Device& device, QueueKind queue) : context_(&device.context()), queue_(queue) {
  const uint32_t family = (queue == QueueKind::kTransfer ? context_->transfer : context_->compute).family;
  const VkCommandPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = family};
  pool_ = context_->create(context_->vk.vkCreateCommandPool, info, "create a command pool");
}

CommandBuffer::CommandBuffer(CommandPool& pool) : context_(pool.context_), queue_(pool.queue_) {
  context_->require_usable();
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool.pool_.get(),
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  context_->check(context_->vk.vkAllocateCommandBuffers(context_->device, &info, &commands), "create a command buffer");
  commands_ = {commands, Release{context_, info.commandPool}};
}

CommandBuffer::CommandBuffer(Device& device, VkCommandBuffer commands)
    : context_(&device.context()), commands_(commands, Release{context_, nullptr}) {
  context_->require_usable();
}

void CommandBuffer::Release::operator()(VkCommandBuffer commands) const {
  if (pool != nullptr && !is_forked()) context->vk.vkFreeCommandBuffers(context->device, pool, 1, &commands);
}

void CommandBuffer::begin() {
  context_->require_usable();
  // vkBeginCommandBuffer resets a finished recording by itself, but not one that an error left unfinished.
  if (recording_) context_->check(context_->vk.vkResetCommandBuffer(handle(), 0), "reset a command buffer");
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_->check(context_->vk.vkBeginCommandBuffer(handle(), &info), "begin a recording");
  recording_ = true;
  bound_ = nullptr;
}

void CommandBuffer::end() {
  context_->check(context_->vk.vkEndCommandBuffer(handle()), "finish a recording");
  recording_ = false;
}

void CommandBuffer::dispatch(const Pipeline& pipeline, std::span<const std::byte> push_constants, uint32_t columns,
                             uint32_t rows) {
  if (columns == 0 || rows == 0) return;
  const DeviceProfile& profile = context_->adapter.profile;
  const auto constant_bytes = static_cast<int>(push_constants.size());
  ensure(constant_bytes % 4 == 0 && constant_bytes <= profile.push_constant_bytes, "push constants fit the device");
  ensure(std::max(columns, rows) <= profile.max_groups, "a grid fits the device");

  const DeviceFunctions& vk = context_->vk;
  if (pipeline.handle() != bound_) {
    bound_ = pipeline.handle();
    vk.vkCmdBindPipeline(handle(), VK_PIPELINE_BIND_POINT_COMPUTE, bound_);
  }
  if (constant_bytes > 0) {
    vk.vkCmdPushConstants(handle(), context_->pipeline_layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, constant_bytes,
                          push_constants.data());
  }
  vk.vkCmdDispatch(handle(), columns, rows, 1);
}

void CommandBuffer::begin_label(const std::string& text) {
  const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = text.c_str()};
  if (const auto begin = context_->instance.vkCmdBeginDebugUtilsLabelEXT) begin(handle(), &label);
}

void CommandBuffer::end_label() {
  if (const auto end = context_->instance.vkCmdEndDebugUtilsLabelEXT) end(handle());
}

void CommandBuffer::copy(Region to, Region from) {
  if (from.bytes == 0) return;
  ensure(from.bytes <= to.bytes, "a copy fits its destination");
  const VkBufferCopy range{.srcOffset = static_cast<VkDeviceSize>(from.offset),
                           .dstOffset = static_cast<VkDeviceSize>(to.offset),
                           .size = static_cast<VkDeviceSize>(from.bytes)};
  context_->vk.vkCmdCopyBuffer(handle(), buffer_of(from), buffer_of(to), 1, &range);
}

void CommandBuffer::write(Region to, std::span<const std::byte> bytes) {
  constexpr size_t kMaxUpdateBytes = 65536;
  ensure(std::ssize(bytes) <= to.bytes, "a write fits its destination");
  ensure(to.offset % 4 == 0 && bytes.size() % 4 == 0, "a write covers whole words");
  for (size_t done = 0; done < bytes.size(); done += kMaxUpdateBytes) {
    context_->vk.vkCmdUpdateBuffer(handle(), buffer_of(to), to.offset + done,
                                   std::min(kMaxUpdateBytes, bytes.size() - done), bytes.data() + done);
  }
}

void CommandBuffer::fill_zero(Region region) {
  if (region.bytes == 0) return;
  ensure(region.offset % 4 == 0 && region.bytes % 4 == 0, "a fill covers whole words");
  context_->vk.vkCmdFillBuffer(handle(), buffer_of(region), region.offset, region.bytes, 0);
}

void CommandBuffer::compute_barrier() {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  context_->vk.vkCmdPipelineBarrier(handle(), kCompute, kCompute, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void CommandBuffer::full_barrier() {
  VkAccessFlags writes = VK_ACCESS_TRANSFER_WRITE_BIT;
  VkAccessFlags reads = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT;
  VkPipelineStageFlags stages = VK_PIPELINE_STAGE_TRANSFER_BIT;
  if (queue_ == QueueKind::kCompute) {
    writes |= VK_ACCESS_SHADER_WRITE_BIT;
    reads |= VK_ACCESS_SHADER_READ_BIT;
    stages |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  }
  const VkMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes, .dstAccessMask = reads | writes};
  context_->vk.vkCmdPipelineBarrier(handle(), stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, nullptr,
                                    0, nullptr);
}

void CommandBuffer::timestamp(Timestamps& timestamps, uint32_t index) {
  ensure(index < timestamps.count_, "a timestamp has a slot");
  context_->vk.vkCmdWriteTimestamp(handle(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps.pool_.get(), index);
}

void CommandBuffer::reset(Timestamps& timestamps) {
  context_->vk.vkCmdResetQueryPool(handle(), timestamps.pool_.get(), 0, timestamps.count_);
}

}  // namespace pumice::vulkan
