// Doubles the size of a stream of RGBA frames, with no ONNX Runtime. The network is recorded into the application's own
// command buffers, and two frames are in flight.
//
//   ffmpeg -i in.mp4 -f rawvideo -pix_fmt rgba in.rgba
//   upscale_frames 640 360 in.rgba out.rgba
#include <array>
#include <fstream>
#include <iostream>
#include <pumice/graph.hpp>
#include <string>
#include <vector>

#include "vulkan_device.h"

// A sub-pixel convolution (Shi et al., arXiv:1609.05158). A real one has trained weights. These sharpen, and then
// interpolate.
static pumice::Value upscale(const pumice::Graph& graph, const pumice::Value& pixels) {
  std::vector<float> sharpen;
  std::vector<float> interpolate;
  constexpr std::array<std::array<float, 3>, 2> kTaps{{{0.25, 0.75, 0}, {0, 0.75, 0.25}}};
  for (int channel = 0; channel < 4; ++channel) {
    sharpen.insert(sharpen.end(), {0, -0.125, 0, -0.125, 1.5, -0.125, 0, -0.125, 0});
    for (int i = 0; i < 4 * 9; ++i) interpolate.push_back(kTaps[i / 18][i % 9 / 3] * kTaps[i / 9 % 2][i % 3]);
  }

  auto x = transpose(cast(pixels, PUMICE_FLOAT32), {0, 3, 1, 2});
  x = graph.node("Pad", {x, graph.list({0, 0, 2, 2, 0, 0, 2, 2})}, {{"mode", "edge"}});
  x = relu(conv(x, graph.constant(sharpen, {4, 1, 3, 3}), {.group = 4}));
  x = conv(x, graph.constant(interpolate, {16, 1, 3, 3}), {.group = 4});
  x = graph.node("DepthToSpace", {x}, {{"blocksize", 2}, {"mode", "CRD"}});
  return cast(round(clip(transpose(x, {0, 2, 3, 1}), 0, 255)), PUMICE_UINT8);
}

// As a decoder or a swap chain has it: its rows are further apart than they are long.
struct Image {
  int64_t width, height;
  int64_t pitch = (4 * width + 255) / 256 * 256;

  PumiceLayout layout() const { return pumice::layout({1, height, width, 4}, {height * pitch, pitch, 4, 1}); }
};

// All that one frame in flight needs.
struct Frame {
  Buffer input, output, temporary;
  Commands commands;
  pumice::Recording recording;
  bool is_in_flight = false;
};

static PumiceBinding all_of(const Buffer& buffer) { return {buffer.handle, 0, buffer.size}; }

static void start(const Device& device, const pumice::Plan& plan, Frame& frame) {
  Device::begin(frame.commands);
  // Submitting makes the host's writes visible, so no barrier comes first.
  frame.recording =
      plan.record(frame.commands.handle, {all_of(frame.input)}, {all_of(frame.output)}, all_of(frame.temporary));
  const VkMemoryBarrier for_host{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                 .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                 .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(frame.commands.handle, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                       VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &for_host, 0, nullptr, 0, nullptr);
  device.submit(frame.commands);
  frame.is_in_flight = true;
}

static void run(const Image& small, std::istream& source, std::ostream& sink) {
  Device device;
  const pumice::Graph graph(21);
  const auto pixels = graph.input(PUMICE_UINT8, {1, small.height, small.width, 4});
  const Image large{2 * small.width, 2 * small.height};
  const pumice::Plan plan = graph.compile({upscale(graph, pixels)}, {{"device_id", std::to_string(device.id())}})
                                .plan({small.layout()}, {large.layout()});

  constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  std::array<Frame, 2> frames;
  for (Frame& frame : frames) {
    frame = {device.make_buffer(small.height * small.pitch, kMapped),
             device.make_buffer(large.height * large.pitch, kMapped), device.make_buffer(plan.temporary_bytes()),
             device.make_commands()};
  }

  for (size_t turn = 0; source || frames[0].is_in_flight || frames[1].is_in_flight; ++turn) {
    Frame& frame = frames[turn % frames.size()];
    if (std::exchange(frame.is_in_flight, false)) {
      device.wait(frame.commands);
      frame.recording.check();
      for (int64_t y = 0; y < large.height; ++y) sink.write(frame.output.mapped + y * large.pitch, 4 * large.width);
    }
    for (int64_t y = 0; y < small.height; ++y) source.read(frame.input.mapped + y * small.pitch, 4 * small.width);
    if (source) start(device, plan, frame);
  }
}

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: upscale_frames WIDTH HEIGHT INPUT.rgba OUTPUT.rgba");
  const Image small{std::stoi(argv[1]), std::stoi(argv[2])};
  if (small.width < 1 || small.height < 1) throw std::runtime_error("a frame must have a pixel");
  std::ifstream source(argv[3], std::ios::binary);
  if (!source) throw std::runtime_error(std::string("cannot read ") + argv[3]);
  std::ofstream sink(argv[4], std::ios::binary);
  run(small, source, sink);
  if (!sink.flush()) throw std::runtime_error(std::string("cannot write ") + argv[4]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
