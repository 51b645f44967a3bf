// NVIDIA's H100 and H200 under driver 580. The A100 and the B200 get this table too, and were not measured.
//
// The sizes of a multiprocessor are from NVIDIA's CUDA programming guide. The rates are fitted as
// docs/adding-an-architecture.md describes: on an H100, but those of mma_opaque and bf16x3 on an H200. They rank
// tiles better than they predict microseconds.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

// Each shape is {m, n, k}.
GemmTuning simt() {
  GemmTuning tuning{.min_k_to_split = 1024};
  tuning.tiles = {
      {{.fragments = {2, 2, 4}, .subtiles = {16, 16, 1}}, kFree},
      {{.fragments = {2, 2, 4}, .subtiles = {16, 8, 1}}},
      {{.fragments = {2, 2, 2}, .subtiles = {8, 8, 4}}},
      {{.fragments = {2, 1, 4}, .subtiles = {8, 16, 1}}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {4, 8, 8}}},
      {{.fragments = {1, 1, 4}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 4}, .subtiles = {8, 8, 2}}, kFree},
      {{.fragments = {1, 1, 4}, .subtiles = {32, 4, 1}}},
      {{.fragments = {1, 1, 1}, .subtiles = {1, 8, 16}}, kFree},
  };
  tuning.rates = {
      .multiply_add = 4.59e-06,
      .fetched_byte = 2.19e-05,
      .finished_sum = 0.000318,
      .sliced_sum = 2.68e-06,
      .split_sum = 9.54e-05,
      .wave_latency = 0.179,
      .k_tile_latency = 0.161,
      .split_latency = 0.918,
      .idleness = 0.887,
  };
  return tuning;
}

// It has no tiles, since its conversions make it a tenth slower than simt here. Other tables start from its rates.
GemmTuning simt_half() {
  GemmTuning tuning = simt();
  tuning.tiles.clear();
  return tuning;
}

GemmTuning simt_packed() {
  GemmTuning tuning{.min_k_to_split = 1024};
  tuning.tiles = {
      {{.fragments = {2, 2, 4}, .subtiles = {16, 8, 1}}},
      {{.fragments = {3, 1, 4}, .subtiles = {8, 16, 1}}},
      {{.fragments = {2, 1, 4}, .subtiles = {8, 16, 1}}, kFree},
      {{.fragments = {2, 1, 4}, .subtiles = {8, 8, 2}}},
      {{.fragments = {1, 1, 4}, .subtiles = {16, 8, 1}}},
      {{.fragments = {1, 1, 2}, .subtiles = {16, 8, 1}}},
      {{.fragments = {1, 1, 4}, .subtiles = {16, 8, 2}}},
      {{.fragments = {1, 1, 4}, .subtiles = {32, 4, 1}}},
      {{.fragments = {1, 1, 4}, .subtiles = {8, 12, 4}}},
      {{.fragments = {1, 1, 4}, .subtiles = {8, 8, 2}}, kFree},
      {{.fragments = {1, 1, 4}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 2}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 1}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 2}, .subtiles = {4, 8, 8}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {4, 4, 16}}},
      {{.fragments = {1, 1, 1}, .subtiles = {2, 8, 8}}},
  };
  tuning.rates = {
      .multiply_add = 1.08e-06,
      .fetched_byte = 1.29e-05,
      .private_byte = 9.15e-07,
      .finished_sum = 0.000123,
      .sliced_sum = 0.000103,
      .split_sum = 0.000133,
      .k_tile_latency = 0.25,
      .split_latency = 2,
      .idleness = 3.36,
  };
  return tuning;
}

GemmTuning coopmat() {
  GemmTuning tuning{.min_k_to_split = 1024};
  tuning.tiles = {
      {{.fragments = {4, 4, 2}, .subtiles = {2, 2, 1}}, kFree},
      {{.fragments = {4, 4, 2}, .subtiles = {2, 4, 1}}},
      {{.fragments = {4, 2, 4}, .subtiles = {2, 2, 1}}},
      {{.fragments = {2, 2, 4}, .subtiles = {2, 2, 1}}, kFree},
      {{.fragments = {2, 2, 4}, .subtiles = {2, 2, 2}}},
      {{.fragments = {2, 2, 2}, .subtiles = {1, 2, 4}}},
      {{.fragments = {2, 2, 1}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 1, 8}}},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 8}}},
      {{.fragments = {2, 2, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {1, 1, 2}, .subtiles = {2, 1, 1}}},
  };
  tuning.rates = {
      .multiply_add = 5.7e-07,
      .fetched_byte = 2.45e-05,
      .finished_sum = 0.000265,
      .sliced_sum = 2.63e-06,
      .split_sum = 7.97e-05,
      .wave_latency = 3.07,
      .k_tile_latency = 0.137,
      .split_latency = 1.57,
      .idleness = 0.143,
  };
  return tuning;
}

GemmTuning mma() {
  GemmTuning tuning{.min_k_to_split = 1024};
  tuning.tiles = {
      {{.fragments = {6, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {3, 2, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {5, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {4, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {3, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {4, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {3, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {2, 1, 4}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {3, 2, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 2, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 2, 1}, .subtiles = {4, 1, 1}}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 1, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {1, 1, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 1, 3}, .subtiles = {1, 1, 8}}},
      {{.fragments = {2, 1, 3}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {1, 1, 4}, .subtiles = {1, 1, 8}}},
      {{.fragments = {1, 1, 3}, .subtiles = {1, 1, 16}}},
      {{.fragments = {1, 1, 3}, .subtiles = {1, 1, 8}}, kFree},
      {{.fragments = {1, 1, 3}, .subtiles = {1, 1, 4}}},
  };
  tuning.rates = {
      .multiply_add = 3.38e-07,
      .fetched_byte = 4.6e-06,
      .private_byte = 9.41e-06,
      .summed_element = 8e-06,  // Not fitted: three instructions.
      .finished_sum = 0.000201,
      .sliced_sum = 6e-05,
      .split_sum = 5.94e-05,
      .wave_latency = 0.14,
      .k_tile_latency = 0.223,
      .split_latency = 2.42,
      .idleness = 1.53,
  };
  return tuning;
}

GemmTuning mma_opaque() {
  GemmTuning tuning{.min_k_to_split = 1024};
  tuning.tiles = {
      {{.fragments = {6, 1, 2}, .subtiles = {1, 8, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {4, 2, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {4, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {3, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {4, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {3, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {2, 1, 4}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {4, 1, 2}, .subtiles = {1, 2, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {4, 1, 1}, .subtiles = {1, 2, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 2, 4}, .shares_lhs = true}},
      {{.fragments = {3, 2, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {4, 1, 1}, .subtiles = {4, 1, 1}}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {1, 1, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 1, 3}, .subtiles = {1, 1, 8}}},
      {{.fragments = {2, 1, 3}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {1, 1, 3}, .subtiles = {1, 1, 8}}, kFree},
      {{.fragments = {1, 1, 3}, .subtiles = {1, 1, 4}}},
  };
  tuning.rates = {
      .multiply_add = 1.51e-07,
      .fetched_byte = 1.93e-06,
      .private_byte = 5.68e-06,
      .converted_element = 2.93e-05,
      .summed_element = 2.69e-05,
      .finished_sum = 0.000132,
      .sliced_sum = 7.46e-05,
      .split_sum = 9.01e-05,
      .k_tile_latency = 0.22,
      .split_latency = 1.99,
      .idleness = 0.482,
  };
  return tuning;
}

GemmTuning bf16x3() {
  GemmTuning tuning{.min_k_to_split = 512};
  tuning.tiles = {
      {{.fragments = {4, 1, 1}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {3, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {4, 1, 1}, .subtiles = {2, 2, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 2, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 1, 1}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 1, 1}, .subtiles = {1, 1, 8}}},
      {{.fragments = {2, 1, 1}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 16}}},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 8}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 4}}},
  };
  tuning.rates = {
      .multiply_add = 3.41e-06,
      .fetched_byte = 5.34e-06,
      .private_byte = 3.6e-06,
      .converted_element = 5.54e-05,
      .finished_sum = 0.00012,
      .sliced_sum = 4.55e-05,
      .split_sum = 0.000134,
      .wave_latency = 0.277,
      .k_tile_latency = 0.0304,
      .split_latency = 0.616,
      .idleness = 0.426,
  };
  return tuning;
}

Architecture hopper() {
  Architecture table{.name = "hopper", .is_measured = true, .subgroup_size = 32, .has_fast_matrix_units = true};
  table.unit = {
      .registers = 65536,
      .threads = 2048,
      .shared_bytes = 49152,  // The chip has more, but under Vulkan it does not hold two workgroups of 27 KiB.
      .fp32_lanes = 128,
      .busy_threads = 512,
      .memory_bandwidth = 23,
      .submission_work = int64_t{1} << 35,
      .max_thread_registers = 255,
      .address_registers = 40,
      .registers_before_spilling = 270,
      .spills_that_double_time = 50,
  };
  table.dispatch_latency = 3.5;
  table.gemm = {
      .simt = simt(),
      .coopmat = coopmat(),
      .mma_opaque = mma_opaque(),
      .mma = mma(),
      .bf16x3 = bf16x3(),
      .split_k = {2, 3, 4, 6},
      .max_gemv_rows = 4,
      .min_gemv_threads = 64,
      .max_gemv_threads = 512,
      .max_mma_gemv_rows = 16,
      .max_mma_gemv_threads = 1024,
      .mma_gemv_chunks = 2,
      .simt_half = simt_half(),
      .simt_packed = simt_packed(),
      .max_early_loads = 32,
      .max_prefetched_vectors = 4,
      .max_unrolled_fragments = 64,
      .sliced_k_bytes = 32768,
  };
  table.attention = {
      .max_whole_head = 128,
      .max_head_size_per_lane = 16,
      .max_small_heads = 128,
      .max_heads_for_four_lanes = 96,
      .other_registers = 40,
      .subgroups = 4,
      .key_fragments = 4,
      .max_resident_workgroups = 2,
      .min_long_key_blocks = 4,
      .max_decoding_queries = 16,
      .decoding_queries = 4,
      .decoding_subgroups = 8,
      .decoding_keys_per_thread = 4,
      .key_blocks_per_split = 1,
      .max_key_splits = 32,
      .simt_queries = {4},
      .simt_blocks = {{128, 2}, {128, 1}, {128, 4}, {256, 4}, {256, 8}},
      .simt_for_many_queries = {128, 2},
      .simt_for_few_queries = {128, 4},
      .simt_key_runs = 4,
      .fetch_instructions = 4,
      .softmax_instructions = 30,
      .epilogue_instructions = 50,
      .idleness = 0.5,
  };
  table.reduce = {
      .threads = 128,
      .min_threads = 8,
      .many_threads = 256,
      .max_threads = 1024,
      .min_thread_vectors = 4,
      .max_unrolled = 64,
      .max_cached_values = 64,
      .max_fused_row = 16384,
      .max_folded_norm = 1 << 19,
  };
  table.long_rows = {
      .one_reduction = {.min_length = 1 << 15, .max_rows = 1024},
      .several_reductions = {.min_length = 1 << 17, .max_rows = 256},
      .image_norms = {.min_length = 1 << 13, .max_rows = 4096},
      .wanted_norm_parts = 1 << 16,
      .wanted_parts = 4096,
      .min_part = 4096,
      .part_alignment = 32,
      .max_scan_row = 16384,
      .scan_block = 2048,
  };
  table.elementwise_threads = 256;
  return table;
}

}  // namespace

const Architecture& hopper_architecture() { return built_once<hopper>(); }

}  // namespace pumice
