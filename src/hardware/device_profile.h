// What the compiler knows about a GPU: what it can do, and which architecture's table says how it performs.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pumice {

struct Architecture;

// The table for a GPU that has none of its own.
const Architecture& generic_architecture();

// The sizes of a matrix product: [m, k] times [k, n].
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;

  auto operator<=>(const MatrixShape&) const = default;
};

enum class MatrixAxis : char { kNone = '-', kM = 'm', kN = 'n', kK = 'k' };

// A bit of a coordinate in a matrix product. With no axis, it tells apart two copies of one element.
struct AxisBit {
  MatrixAxis axis = MatrixAxis::kNone;
  int place = 0;  // A power of two.

  auto operator<=>(const AxisBit&) const = default;
};
using AxisBits = std::vector<AxisBit>;  // What each bit of a number stands for, the lowest first.

// Which lane of a subgroup holds which element of a cooperative matrix. It is a linear layout, as in Triton (Zhou et
// al., 2025): each bit of a lane's number, and of an element's index in that lane, is one bit of a coordinate.
struct FragmentLayout {
  AxisBits lanes;
  AxisBits elements;

  bool operator==(const FragmentLayout&) const = default;
};

// Of a matrix multiply-accumulate (MMA) instruction. hardware/mma_layout.h has the functions on it.
struct MmaLayout {
  FragmentLayout left, right, sums;

  bool operator==(const MmaLayout&) const = default;
};

// The defaults are the least that Pumice accepts.
struct DeviceProfile {
  std::string name;
  const Architecture* architecture = &generic_architecture();

  bool float16 = false;             // Shaders can load and store halves.
  bool float16_arithmetic = false;  // They can also keep them in registers.
  bool float64 = false;
  bool storage8 = false;
  bool storage16 = false;
  bool int8_dot_product = false;     // DP4A: one instruction multiplies four pairs of int8s, and adds the products.
  bool float16_dot_product = false;  // One instruction multiplies two pairs of halves, and adds them to a float.
  bool preserves_nan = false;        // Shaders may ask that fp32 NaN, infinity and -0 survive optimisation.
  bool rounds_half_to_even = false;  // Shaders may ask for that rounding in conversions to fp16.
  // A quirk: a load whose address all threads share is made even in a branch that none takes.
  bool makes_untaken_loads = false;
  // A quirk of translation to Metal: a control barrier orders memory only within its workgroup.
  bool drops_barrier_scope = false;

  // Set if pipelines can require full subgroups of this size, with shuffles. Otherwise 0, and
  // kernels use no subgroup operation.
  int subgroup_size = 0;
  // A variant may also ask for any power of two in this range. Both are 0 if there is no choice.
  int min_subgroup_size = 0;
  int max_subgroup_size = 0;
  std::vector<int> subgroup_sizes() const;  // All that it has, the least first.
  // One instruction of the matrix units (tensor cores), for fp16 summed in fp32. Absent also where the driver only
  // emulates them.
  std::optional<MatrixShape> matrix;
  // The same for int8 summed in int32, and only beside `matrix`. Its K counts 32-bit words of four int8s.
  std::optional<MatrixShape> int8_matrix;
  // The matrix units take bfloat16, and six such products take less time than one in fp32 without them.
  bool fast_bfloat16 = false;
  // Vulkan does not say how `matrix` is laid out, but a kernel that knows can load operands straight into registers. A
  // probe shader finds out when the device is first used.
  std::optional<MmaLayout> mma_layout;
  bool awaits_probe = false;
  bool emulates_mma = false;  // That layout is another GPU's, and goes through shared memory. It is for tests.

  // The GPU works in the host's own memory, so the host writes and reads tensors in place, with no staging copy.
  bool unified_memory = false;
  // A DMA engine has a queue of its own, so copies can cross the bus while shaders run. No program depends on it.
  bool transfer_queue = false;

  int compute_units = 16;  // Multiprocessors; an estimate where the driver does not say.
  int max_threads = 128;   // In a workgroup.
  int shared_bytes = 16384;
  int push_constant_bytes = 128;
  int64_t max_groups = 65535;  // Workgroups on each axis of a dispatch.
  int64_t max_buffer_bytes = int64_t{1} << 30;
  // The work, in floating-point operations, that one submission may hold and still leave the desktop responsive.
  int64_t max_submission_work = int64_t{1} << 35;
};

}  // namespace pumice
