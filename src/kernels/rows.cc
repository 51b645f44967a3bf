// The kernels for Scan and Sort, which turn each row into another as long.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "kernels/code_writer.h"
#include "kernels/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class RowKernel : public Kernel {
 public:
  explicit RowKernel(const Target& target)
      : target_(target),
        rows_(element_count(extents_of(target.node.kept))),
        length_(element_count(extents_of(target.node.reduced))),
        threads_(static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(256, target.profile.max_threads))))) {}

 protected:
  // The power of two that a row is padded to. A free length gets a coarse choice, since each is another shader.
  int64_t padded_length(Evaluator& sizes) const {
    const auto exact = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(sizes(length_))));
    return length_.constant() ? exact : exact <= 32 ? 32 : std::max(exact, Sort::kLongestRow);
  }

  int64_t groups(Evaluator& sizes, int64_t rows_in_group) const {
    return sizes(length_) == 0 ? 0 : pumice::ceil_div(sizes(rows_), rows_in_group);
  }

  // The holes that set `input_name` to `input`, and store the node's value given its result in `result_name`.
  Holes write_ends(ShaderWriter& shader, const char* input_name, const Expr& input, const char* result_name,
                   DataType result_type) const {
    const Node& node = target_.node;
    shader.define({{"THREADS", threads_}});
    shader.define_size("ROWS", rows_);
    shader.define_size("LENGTH", length_);
    const auto loops = [&](CodeWriter& code) {
      Rewriter rewriter;
      rewriter.bind_flat(node.kept, code.argument("row", rows_));
      rewriter.bind_flat(node.reduced, code.argument("place", length_));
      return rewriter;
    };
    CodeWriter load(shader, 1);
    load.assign(input_name, loops(load)(input));
    CodeWriter store(shader, 1);
    Rewriter at = loops(store);
    store.assume(Expr::result(0, result_type), result_name, 1);
    store.store(node.output, at(node.position), at(node.value));
    return {{"load", load.finish()}, {"store", store.finish()}};
  }

  Target target_;
  Dim rows_;
  Dim length_;
  int threads_;
};

class ScanKernel : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Dispatch plan(Evaluator& sizes) const override {
    const int64_t slices = std::min<int64_t>(padded_length(sizes), threads_);
    return {.variant = fmt::format("scan slices={}", slices),
            .write_shader = [this, slices](IndexWidth width) { return write(slices, width); },
            .groups = groups(sizes, threads_ / slices)};
  }

 private:
  Shader write(int64_t slices, IndexWidth width) const {
    const auto& [combine, element] = *target_.node.as<Scan>();
    const DataType type = element.type();
    ShaderWriter shader(target_, width);
    shader.define({{"SLICES", slices}});
    shader.define("Sum", register_type(type));
    shader.define("IDENTITY", shader.value(identity_of(combine, type)));
    Holes holes = write_ends(shader, "sum", element, "sum", type);
    holes["combine"] = operation(combine, type, type, Lanes{"a", "b"});
    return shader.finish(fill("scan.glsl", holes));
  }
};

class SortKernel : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Dispatch plan(Evaluator& sizes) const override {
    const int64_t capacity = padded_length(sizes);
    return {.variant = fmt::format("sort capacity={}", capacity),
            .write_shader = [this, capacity](IndexWidth width) { return write(capacity, width); },
            .groups = groups(sizes, entries(capacity) / capacity)};
  }

 private:
  int64_t entries(int64_t capacity) const { return std::max(capacity, int64_t{2} * threads_); }

  Shader write(int64_t capacity, IndexWidth width) const {
    const Expr& key = target_.node.as<Sort>()->key;
    ShaderWriter shader(target_, width);
    shader.define({{"CAPACITY", capacity}, {"ENTRIES", entries(capacity)}});
    shader.define("Key", register_type(key.type()));
    return shader.finish(fill("sort.glsl", write_ends(shader, "key", key, "source", DataType::kInt32)));
  }
};

}  // namespace

std::unique_ptr<Kernel> make_scan_kernel(const Target& target) { return std::make_unique<ScanKernel>(target); }
std::unique_ptr<Kernel> make_sort_kernel(const Target& target) { return std::make_unique<SortKernel>(target); }

}  // namespace pumice::kernels
