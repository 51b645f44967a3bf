#include "kernels/codegen/shader_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/embedded_glsl.h"
#include "base/error.h"
#include "ir/selection.h"
#include "kernels/codegen/glsl_types.h"

namespace pumice::kernels {

using ir::DataType;
using Kind = Parameter::Kind;

namespace {

Parameter parameter_for(const ir::Expr& value) {
  const bool is_narrowed = value.op() == ir::Op::kCast && value.type() == DataType::kInt32;
  const ir::Expr& whole = is_narrowed ? value.operands()[0] : value;
  if (whole.op() == ir::Op::kSize) return {.kind = Kind::kSize, .size = whole.dims()[0], .value = value};
  return {.kind = Kind::kValue, .value = value};
}

std::string_view type_of(const Parameter& parameter) {
  if (parameter.kind == Kind::kSite) return "uint";
  if (parameter.kind == Kind::kReciprocal) return "uvec2";
  if (parameter.kind != Kind::kValue && parameter.kind != Kind::kSize) return "uint64_t";
  return parameter.value.type() == DataType::kBool ? "uint" : register_type(parameter.value.type());
}

}  // namespace

uint64_t reciprocal_of(int64_t divisor) {
  const auto positive = static_cast<uint64_t>(std::clamp<int64_t>(divisor, 1, int64_t{1} << 31));
  const uint64_t shift = std::bit_width(positive - 1);
  return ((uint64_t{1} << (31 + shift)) / positive + 1) | shift << 32;
}

int vector_width(const ir::Tensor& tensor) { return tensor.storage == DataType::kFloat16 ? 8 : 4; }

ShaderWriter::ShaderWriter(const Target& target, IndexWidth width)
    : target_(target), width_(width), skeletons_(embedded_glsl) {}

void ShaderWriter::define(std::initializer_list<std::pair<std::string_view, Macro>> macros) {
  const Overloaded spell{
      [](bool flag) { return std::string(flag ? "1" : "0"); },
      [](int64_t number) { return std::to_string(number); },
      [&](const ir::Dim& size) { return index(size); },
      [&](const Parameter& address) { return parameter(address); },
      [](const std::string& text) { return text; },
  };
  for (const auto& [name, macro] : macros) {
    ensure(macros_.emplace(name, static_cast<MacroType>(macro.index())).second, "a macro is defined once");
    defines_ += fmt::format("#define {} {}\n", name, std::visit(spell, macro));
  }
}

void ShaderWriter::use_matrices() {
  use_subgroups(target_.profile.subgroup_size);
  use(DataType::kFloat16);
  shader_.uses_matrix_units = matrices_ = true;
}

void ShaderWriter::use_mma() {
  use_matrices();
  matrices_ = !target_.profile.emulates_mma;
}

void ShaderWriter::use_scratch() {
  define({{"SCRATCH", Parameter{.kind = Kind::kScratch}}, {"COUNTERS", Parameter{.kind = Kind::kCounters}}});
}

RangeCheck ShaderWriter::check_output() {
  const ir::Node& node = target_.node;
  const ir::Narrowings& narrowings = graph().tensors[node.output].narrowings;
  if (!output_check_ && !narrowings.empty() && !is_always_half(node.value, node, graph()))
    output_check_ = add_range_check(narrowings);
  return output_check_;
}

RangeCheck ShaderWriter::check_operand(const ir::Expr& operand) {
  const ir::Node& node = target_.node;
  const auto* contract = node.as<ir::Contract>();
  const bool fits =
      is_always_half(operand, node, graph()) || (contract && contract->rhs_fits_half && operand == contract->rhs);
  return fits || node.narrowings.empty() ? std::nullopt : RangeCheck(add_range_check(node.narrowings));
}

int ShaderWriter::add_range_check(const ir::Narrowings& narrowings) {
  if (shader_.range_checks.empty()) define({{"RANGE_FLAGS", Parameter{.kind = Kind::kRangeFlags}}});
  shader_.range_checks.push_back(narrowings);
  return static_cast<int>(shader_.range_checks.size()) - 1;
}

std::string ShaderWriter::parameter(const Parameter& parameter) {
  std::vector<Parameter>& all = shader_.parameters;
  const auto place = std::ranges::find(all, parameter) - all.begin();
  if (place == std::ssize(all)) all.push_back(parameter);
  return parameter.kind == Kind::kAddressSlot ? fmt::format("address{}", place) : fmt::format("parameters.p{}", place);
}

std::string ShaderWriter::index(const ir::Dim& uniform) {
  if (const auto constant = uniform.constant()) {
    return literal(ir::Scalar::from_integer(has_wide_indices() ? DataType::kInt64 : DataType::kInt32, *constant));
  }
  return value(cast(ir::Expr::size(uniform), has_wide_indices() ? DataType::kInt64 : DataType::kInt32));
}

std::string ShaderWriter::value(const ir::Expr& uniform) {
  use(uniform.type());
  if (const auto constant = uniform.constant()) return literal(*constant);
  const std::string name = parameter(parameter_for(uniform));
  return uniform.type() == DataType::kBool ? fmt::format("({} != 0u)", name) : name;
}

std::string ShaderWriter::element(ir::TensorId tensor, DataType storage, int components, std::string_view index,
                                  int64_t displacement) {
  use(storage);
  const std::string type = components == 8 ? "uvec4" : storage_type(storage, components);
  const int bytes = components * byte_size(storage);
  const bool written = tensor == target_.node.output;
  const std::string pointer = fmt::format("{}_{}", written ? "Out" : "In", type);
  pointer_types_.insert(
      fmt::format("POINTER({}, {}, {}, {})", pointer, written ? "writeonly" : "readonly", type, std::min(bytes, 16)));
  const char* own = target_.profile.makes_untaken_loads && !written ? " + OWN_ZERO" : "";
  // In this form the displacement ends up in the instruction, and loads that differ only in it share an address.
  return fmt::format(
      "{}({} + uint64_t(unsigned_index_t({} * {}{})){}).at[0]", pointer, address(tensor), index, bytes, own,
      displacement == 0 ? "" : fmt::format(" {} {}UL", displacement < 0 ? '-' : '+', std::abs(displacement) * bytes));
}

std::string ShaderWriter::address(ir::TensorId tensor) {
  const ir::TensorId home = graph().home_of(tensor);
  const ir::Role role = graph().tensors[home].role;
  const bool moves = role == ir::Role::kInput || role == ir::Role::kOutput;
  return parameter({.kind = moves ? Kind::kAddressSlot : Kind::kAddress, .tensor = home});
}

std::string ShaderWriter::shared_word(ir::TensorId tensor, std::string_view index) {
  pointer_types_.insert("POINTER(SharedWord, coherent, uint, 4)");
  return fmt::format("SharedWord({} + uint64_t({}) * 4).at[0]", address(tensor), index);
}

std::string ShaderWriter::set_bits(ir::TensorId tensor, std::string_view index, std::string_view bits,
                                   std::string_view value) {
  return fmt::format("atomicAnd({0}, ~{1}); atomicOr({0}, {2});", shared_word(tensor, index), bits, value);
}

std::string ShaderWriter::keep_largest(ir::TensorId tensor, std::string_view index, std::string_view value) {
  return fmt::format("atomicMax({}, {});", shared_word(tensor, index), value);
}

std::string ShaderWriter::math_library() {
  std::string text = skeletons_.expand("kernels/codegen/math.glsl");
  if (types_.contains(DataType::kFloat64)) text += skeletons_.expand("kernels/codegen/math64.glsl");
  for (const DataType type : powers_)
    text += skeletons_.expand("kernels/codegen/power.glsl", {{"is_double", type == DataType::kFloat64 ? "1" : "0"}});
  return text;
}

std::string ShaderWriter::parameter_block() {
  std::vector<std::string> fields;
  std::string addresses;
  for (size_t i = 0; i < shader_.parameters.size(); ++i) {
    fields.push_back(fmt::format("layout(offset = {}) {} p{};", 8 * i, type_of(shader_.parameters[i]), i));
    if (shader_.parameters[i].kind == Kind::kAddressSlot) {
      addresses += fmt::format("uint64_t address{0} = AddressSlot(parameters.p{0}).at[0];\n", i);
    }
  }
  return skeletons_.expand("kernels/codegen/parameters.glsl",
                           {{"fields", fmt::format("{}", fmt::join(fields, "\n"))},
                            {"bytes", std::to_string(8 * fields.size())},
                            {"addresses", addresses},
                            {"pointer_types", fmt::format("{}", fmt::join(pointer_types_, "\n"))}});
}

Shader ShaderWriter::finish(std::string_view skeleton, const Holes& holes) {
  const DeviceProfile& profile = target_.profile;
  const auto uses_size = [&](int bytes) {
    return std::ranges::any_of(types_, [&](DataType type) { return byte_size(type) == bytes; });
  };
  // One more word holds the grid's first row.
  shader_.spills_parameters = 8 * (std::ssize(shader_.parameters) + 1) > profile.push_constant_bytes;
  define({{"WIDE_INDICES", has_wide_indices()},
          {"SPILLED_PARAMETERS", shader_.spills_parameters},
          {"SUBGROUP_SIZE", shader_.subgroup_size},
          {"USES_MATRICES", matrices_},
          {"USES_BFLOAT16", bfloat16_},
          {"USES_INT8_DOT_PRODUCT", int8_dot_product_},
          {"USES_8_BITS", uses_size(1) && profile.storage8},
          {"USES_16_BITS", uses_size(2) && profile.storage16},
          {"USES_FLOAT16", types_.contains(DataType::kFloat16)},
          {"FLOAT16_ARITHMETIC", profile.float16_arithmetic},
          {"DROPS_BARRIER_SCOPE", profile.drops_barrier_scope},
          {"PRESERVES_NAN", profile.preserves_nan},
          {"ROUNDS_HALF_TO_EVEN", profile.rounds_half_to_even}});
  const bool checks_ranges = !shader_.range_checks.empty();
  if (checks_ranges) define({{"RANGE_CHECKS", std::ssize(shader_.range_checks)}, {"SATURATES", graph().saturates}});

  std::string& source = shader_.source = "#version 460\n#extension GL_GOOGLE_cpp_style_line_directive : require\n";
  source += skeletons_.expand("kernels/codegen/prelude.glsl", {{"defines", defines_}});
  source += math_library();
  source += parameter_block();
  if (checks_ranges) source += skeletons_.expand("kernels/codegen/range_checks.glsl");
  source += skeletons_.expand(skeleton, holes);
  skeletons_.check(macros_);
  return std::move(shader_);
}

}  // namespace pumice::kernels
