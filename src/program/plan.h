// A program at one set of sizes: which shaders run on what grids, with every parameter worked out and every
// intermediate tensor placed. All that the runtime adds is where its buffers are.
//
// A plan's working memory is one buffer, the arena:
//
//   | addresses of the bindings | range flags | intermediate tensors and scratch memory | spilled parameters |
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/program.h"
#include "program/shader_module.h"

namespace pumice::program {

// Shaders read and write vectors of this many bytes.
constexpr int64_t kTensorAlignment = 16;

// A shader's parameter: 64 bits, which are a number or an address.
struct Word {
  enum class Base : uint8_t {
    kNone,  // `value` is the parameter.
    // For these three, `value` is an offset into that buffer.
    kArena,
    kCounters,  // They are zero before each dispatch, and its shader leaves them so.
    kFaultRecord,
    kWeight,  // `value` is a WeightId, and the parameter is that weight's address.
  };
  uint64_t value = 0;
  Base base = Base::kNone;

  bool operator==(const Word&) const = default;
};

struct Dispatch {
  NodeId node = 0;  // A node in a loop has a dispatch for each iteration.
  ShaderId shader = 0;
  int level = 0;  // Dispatches of one level are independent, and need no barrier between them.
  int64_t workgroups = 0;
  double work = 0;  // A rough measure of its time, in floating-point operations.

  uint32_t first_word = 0;  // Its parameters, among the plan's words.
  uint32_t word_count = 0;
  // Set if they are too many for push constants. They are then written here in the arena, and that address is pushed.
  std::optional<int64_t> spill_offset;

  bool operator==(const Dispatch&) const = default;
};

struct Plan {
  // One of the range checks of a shader.
  struct RangeCheck {
    ShaderId shader = 0;
    uint32_t index = 0;
    bool operator==(const RangeCheck&) const = default;
  };
  struct Gap {
    int64_t offset = 0;
    int64_t bytes = 0;
    bool operator==(const Gap&) const = default;
  };

  std::vector<Dispatch> dispatches;  // By level.
  std::vector<Word> words;
  int64_t arena_bytes = 0;
  int64_t counters = 0;

  std::vector<RangeCheck> range_checks;  // The arena has RangeFlags for each, from this offset.
  int64_t range_flags_offset = 0;
  std::vector<std::string> sites;  // Where an index may be out of range. A FaultRecord counts them from 1.
  std::vector<Gap> guard_bytes;    // The parts of the arena that no shader may write, under PUMICE_GUARD_BYTES.

  std::span<const Word> parameters(const Dispatch& dispatch) const {
    return std::span(words).subspan(dispatch.first_word, dispatch.word_count);
  }

  // A copy that lacks the dispatches of some nodes.
  Plan without(const std::function<bool(NodeId)>& is_left_out) const {
    Plan rest = *this;
    std::erase_if(rest.dispatches, [&](const Dispatch& dispatch) { return is_left_out(dispatch.node); });
    return rest;
  }

  bool operator==(const Plan&) const = default;
};

// One of a program's results at the same sizes. It is empty for an input that is passed on.
struct SizedResult {
  std::vector<int64_t> shape;
  std::vector<std::byte> host_bytes;  // Its contents, if the host works them out and no dispatch does.
};

// How to get a program's weights onto the device. The weights that another is computed from take memory only while
// its batch runs, so batches are kept small.
struct WeightRecipes {
  struct Batch {
    std::vector<WeightId> kept;  // These stay on the device, since runs read them.
    Plan plan;                   // Computes them, and those of their sources that no earlier batch kept.
  };
  std::vector<Batch> batches;
  std::vector<ShaderModule> shaders;  // Of those plans, by id.
};

}  // namespace pumice::program
