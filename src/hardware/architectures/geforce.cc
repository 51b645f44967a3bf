// NVIDIA's consumer and workstation GPUs, from Pascal on. The sizes are those of compute capability 8.6 and 8.9 in the
// CUDA programming guide. None was measured, but a multiprocessor is near enough to Hopper's to keep its tiles.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

Architecture geforce() {
  Architecture table = hopper_architecture();
  table.name = "geforce";
  table.is_measured = false;
  table.draws_desktop = true;
  table.has_fast_matrix_units = false;  // With sums in fp32, they have two to four times the speed of fp32.
  table.unit.threads = 1536;
  table.unit.memory_bandwidth = generic_architecture().unit.memory_bandwidth;
  table.unit.shared_bytes.reset();
  table.unit.submission_work = int64_t{1} << 32;
  table.attention.simt_queries = {4, 2};
  table.reduce.min_threads = 32;
  scale_rates(table, 128, 256);
  return table;
}

}  // namespace

const Architecture& geforce_architecture() { return built_once<geforce>(); }

}  // namespace pumice
