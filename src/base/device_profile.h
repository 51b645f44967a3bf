// What the compiler knows about a GPU. The defaults are the least that Pumice accepts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pumice {

// One multiplication on the matrix units: [rows, depth] times [depth, columns].
struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;
};

// Which thread holds which element of a matrix. Kernels that know can keep more in registers.
enum class FragmentLayout : uint8_t {
  kOpaque,
  kWorthProbing,
  kQuads,          // As kernels/glsl/quads.glsl describes.
  kEmulatedQuads,  // The same through shared memory, for testing those kernels on any device.
};

struct DeviceProfile {
  std::string name;

  bool float16 = false;  // Conversions in shaders, and 16-bit storage.
  bool float64 = false;
  bool storage8 = false;
  bool storage16 = false;
  bool byte_dots = false;            // One instruction multiplies four pairs of int8s, and adds the products.
  bool preserves_nan = false;        // Shaders may ask that fp32 NaN, infinity and -0 survive optimisation.
  bool rounds_half_to_even = false;  // Shaders may ask for that rounding in conversions to fp16.
  // A quirk: a load whose address all threads share is made even in a branch that none takes.
  bool makes_untaken_loads = false;

  // Set if pipelines can require full subgroups of this size, with shuffles. Otherwise 0, and
  // kernels use no subgroup operation.
  int subgroup_size = 0;
  // For fp16 summed in fp32. Absent also where the driver only emulates the units.
  std::optional<MatrixShape> matrix;
  // For int8 summed in int32, and only beside `matrix`. Its depth counts words of four.
  std::optional<MatrixShape> word_matrix;
  // Six bfloat16 products on the matrix units take less time than one in fp32 without them.
  bool fast_bfloat16 = false;
  FragmentLayout fragment_layout = FragmentLayout::kOpaque;
  bool has_quads() const { return matrix && fragment_layout >= FragmentLayout::kQuads; }
  // Whether fp32 weights are multiplied as kernels/glsl/product_thirds.glsl describes.
  bool multiplies_thirds() const { return has_quads() && fast_bfloat16; }

  int compute_units = 16;  // Multiprocessors; an estimate where the driver does not say.
  int max_threads = 128;   // In a workgroup.
  int shared_bytes = 16384;
  int push_constant_bytes = 128;
  int64_t max_groups = 65535;  // On each axis of a dispatch.
  int64_t max_buffer_bytes = int64_t{1} << 30;
  // The work, in floating-point operations, that one submission may hold and still end long before a watchdog fires.
  int64_t max_submission_work = int64_t{1} << 35;
};

}  // namespace pumice
