#include "kernels/code_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "ir/codes.h"
#include "ir/rewrite.h"
#include "kernels/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// In vectors. Small enough that an index without it still fits the index type.
constexpr int64_t kLargestDisplacement = 1 << 22;

const std::string& at_lane(const Lanes& values, int lane) { return values[values.size() == 1 ? 0 : lane]; }

Lanes lanes_of(const std::vector<std::string>& quads) {
  Lanes values;
  for (const std::string& quad : quads) {
    for (const char component : {'x', 'y', 'z', 'w'}) values.push_back(fmt::format("{}.{}", quad, component));
  }
  return values;
}

// Bytes stand for bools.
std::string from_storage(DataType storage, int lanes, std::string_view text) {
  if (storage == DataType::kBool)
    return fmt::format("{}({}({}))", register_type(storage, lanes), register_type(DataType::kUint8, lanes), text);
  return byte_size(storage) < 4 ? fmt::format("{}({})", register_type(storage, lanes), text) : std::string(text);
}

std::string to_storage(DataType storage, std::span<const std::string> values) {
  const auto lanes = static_cast<int>(values.size());
  const std::string whole = fmt::format(
      "{}({})", register_type(storage == DataType::kBool ? DataType::kUint8 : storage, lanes), fmt::join(values, ", "));
  return byte_size(storage) < 4 ? fmt::format("{}({})", storage_type(storage, lanes), whole) : whole;
}

}  // namespace

bool lanes_share_word(const Tensor& tensor, const Dim& offset, const Dim& lane) {
  const int per_word = 32 / std::min(bit_size(tensor.storage), 32);
  return per_word >= 4 && offset.depends_on(lane) && !floor_div(offset, per_word).depends_on(lane) &&
         exact_div(element_count(tensor.shape), per_word);
}

CodeWriter::CodeWriter(ShaderWriter& shader, int lanes) : shader_(shader), lanes_(lanes), scopes_(1) {
  lane_ = Dim::variable(next_variable_--, lanes);
  if (lanes == 1) return;
  Lanes& numbers = scopes_[0][lane_.as_atom()->hash];
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(shader_.index(lane));
}

Dim CodeWriter::argument(const std::string& name, const Dim& extent) {
  Dim variable = Dim::variable(next_variable_--, extent);
  if (variable != 0) scopes_[0][variable.as_atom()->hash] = {name};
  return variable;
}

Dim CodeWriter::vector_argument(const std::string& name, const Dim& vectors) {
  return argument(name, vectors) * lanes_ + lane_;
}

void CodeWriter::assume(const Expr& expr, const std::string& name, int elements) {
  Lanes& names = scopes_[0][expr.hash()] = {};
  for (int i = 0; i < elements; ++i) names.push_back(fmt::format("{}[{}]", name, i));
}

Lanes CodeWriter::evaluate(const Expr& expr) {
  if (expr.is_uniform()) return {shader_.value(expr)};
  shader_.use(expr.op() == Op::kRoundHalf ? DataType::kFloat16 : expr.type());
  return remembered(expr.hash(), [&] { return compute(expr); });
}

Lanes CodeWriter::compute(const Expr& expr) {
  switch (expr.op()) {
    case Op::kLoad: return load(expr);
    case Op::kBranch: return choose(expr);
    case Op::kBelow: return is_below_zero(expr.dims()[0]);
    case Op::kSize: return declare("int64_t", {index(expr.dims()[0])}, [](const auto& x) { return x[0]; });
    case Op::kCheck: {
      const std::string extent = shader_.value(Expr::size(expr.dims()[0]));
      const std::string record = shader_.parameter({.kind = Parameter::Kind::kFaultRecord});
      const std::string site = shader_.parameter({.kind = Parameter::Kind::kSite, .site = expr.parts().site});
      return declare("int64_t", {evaluate(expr.operands()[0])},
                     [&](const auto& x) { return fmt::format("checked({}, {}, {}, {})", x[0], extent, record, site); });
    }
    default: break;
  }
  if (is_float(expr.type()) && (expr.op() == Op::kPow || expr.op() == Op::kExactLog)) shader_.use_power(expr.type());
  ensure(!expr.operands().empty(), "a skeleton provides every result");
  std::vector<Lanes> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(evaluate(operand));
  if (expr.op() == Op::kDiv && expr.type() == DataType::kFloat32 && expr.operands()[1].is_uniform())
    return declare("float", operands,
                   [](const auto& x) { return fmt::format("precise_quotient({}, {})", x[0], x[1]); });
  return declare(register_type(expr.type()), operands,
                 [&](const auto& x) { return operation(expr.op(), expr.operands().back().type(), expr.type(), x); });
}

Lanes CodeWriter::index(const Dim& dim) {
  if (dim.is_uniform()) return {shader_.index(dim)};
  if (const Atom* atom = dim.as_atom()) return index(*atom);
  return remembered(dim.hash(), [&] {
    // Terms that the lanes share are added once, and first.
    const Affine affine = split_uniform(dim);
    std::vector<std::string> shared;
    std::vector<Lanes> separate;
    if (affine.uniform != 0) shared.push_back(shader_.index(affine.uniform));
    for (const auto& [scale, varying] : affine.parts) {
      Lanes product{scale == 1 ? "" : shader_.index(scale)};
      for (const AtomPtr& factor : varying.terms()[0].atoms) {
        const Lanes values = index(*factor);
        if (product.size() < values.size()) product.resize(values.size(), product[0]);
        for (int lane = 0; lane < std::ssize(product); ++lane) {
          product[lane] += (product[lane].empty() ? "" : " * ") + at_lane(values, lane);
        }
      }
      if (product.size() == 1) {
        shared.push_back(product[0]);
      } else {
        separate.push_back(std::move(product));
      }
    }
    if (!shared.empty())
      separate.insert(separate.begin(), {declare("index_t", fmt::format("{}", fmt::join(shared, " + ")))});
    if (separate.size() == 1 && separate[0].size() == 1) return separate[0];
    return declare("index_t", separate, [](const auto& x) { return fmt::format("{}", fmt::join(x, " + ")); });
  });
}

Lanes CodeWriter::index(const Atom& atom) {
  return remembered(atom.hash, [&] {
    const auto extremum = [&](const char* function) {
      return declare("index_t", {index(atom.left), index(atom.right)},
                     [&](const auto& x) { return fmt::format("{}({}, {})", function, x[0], x[1]); });
    };
    switch (atom.kind) {
      case Atom::Kind::kFloorDiv: return quotient(atom.left, atom.right);
      case Atom::Kind::kMod:
        return declare("index_t", {index(atom.left), quotient(atom.left, atom.right), index(atom.right)},
                       [](const auto& x) { return fmt::format("{} - {} * {}", x[0], x[1], x[2]); });
      case Atom::Kind::kMin: return extremum("min");
      case Atom::Kind::kMax: return extremum("max");
      case Atom::Kind::kComputed:
        return declare("index_t", {evaluate(*atom.computed)},
                       [](const auto& x) { return fmt::format("index_t({})", x[0]); });
      default: fail(Fault::kInternal, "a kernel left variable {} unbound", atom.id);
    }
  });
}

Lanes CodeWriter::quotient(const Dim& dividend, const Dim& divisor) {
  return remembered(Digest::of_all(dividend.hash(), divisor.hash()), [&] {
    const char* function = proves_at_most(0, dividend) ? "quotient" : "floor_quotient";
    const bool multiplies = !divisor.constant() && !shader_.has_wide_indices();
    const std::string by = multiplies
                               ? shader_.parameter({.kind = Parameter::Kind::kReciprocal, .value = Expr::size(divisor)})
                               : shader_.index(divisor);
    return declare("index_t", {index(dividend)},
                   [&](const auto& x) { return fmt::format("{}({}, {})", function, x[0], by); });
  });
}

Lanes CodeWriter::is_below_zero(const Dim& dim) {
  // A bound that falls between vectors is the same for all lanes.
  const Dim first = dim - lane_;
  const bool shared = lanes_ > 1 && is_vector_access(dim, lane_, lanes_);
  return declare("bool", {index(shared ? first : dim)}, [](const auto& x) { return fmt::format("{} < 0", x[0]); });
}

Lanes CodeWriter::choose(const Expr& branch) {
  // Padding around halves: with only the load behind the test, drivers predicate it, and many can be in flight.
  const Expr& chosen = branch.operands()[1];
  if (chosen.op() == Op::kLoad && access_width(chosen.id()) == 8 && branch.operands()[2].is_constant(0) &&
      !only_lane_ && evaluate(branch.operands()[0]).size() == 1) {
    const std::string bits = new_name();
    line(fmt::format("uvec4 {};", bits));
    assign_packed(bits, branch);
    return lanes_of(unpacked(bits));
  }

  Lanes results;
  for_each_distinct(evaluate(branch.operands()[0]), [&](const std::string& condition) {
    // Whether the lanes differ is known only once both sides are written.
    std::array<Lanes, 2> values;
    std::array<std::string, 2> sides;
    for (const int side : {0, 1}) sides[side] = nested([&] { values[side] = evaluate(branch.operands()[1 + side]); });
    for (int lane = 0; lane < std::max(std::ssize(values[0]), std::ssize(values[1])); ++lane) {
      const std::string& name = results.emplace_back(new_name());
      line(fmt::format("{} {};", register_type(branch.type()), name));
      for (const int side : {0, 1})
        sides[side] += nested([&] { line(fmt::format("{} = {};", name, at_lane(values[side], lane))); });
    }
    line(fmt::format("if ({}) {{", condition));
    code_ += sides[0];
    line("} else {");
    code_ += sides[1];
    line("}");
  });
  return results;
}

int CodeWriter::access_width(TensorId tensor) const {
  return std::min(lanes_, vector_width(shader_.graph().tensors[tensor]));
}

std::optional<Dim> CodeWriter::vector_index(const Dim& offset, int width) {
  if (lanes_ == 1 || only_lane_ || !is_vector_access(offset, lane_, width)) return std::nullopt;
  Dim first = floor_div(offset - lane_, width);
  // An index made from a result can differ between lanes without depending on the lane variable.
  return first.dependence().device && index(first).size() > 1 ? std::nullopt : std::optional(first);
}

Lanes CodeWriter::elements(TensorId tensor, DataType unit, int width, const Dim& at) {
  const bool separates = std::abs(at.offset()) < kLargestDisplacement && proves_at_most(0, at - at.offset());
  const int64_t displacement = separates ? at.offset() : 0;
  Lanes texts = index(at - displacement);
  for (std::string& text : texts) text = shader_.element(tensor, unit, width, text, displacement);
  return texts;
}

Lanes CodeWriter::load(const Expr& load) {
  const Tensor& tensor = shader_.graph().tensors[load.id()];
  const DataType storage = tensor.storage;
  const Dim offset = shader_.graph().offset_of(load);
  if (load.type() != evaluated_as(tensor.type)) return read(load.id(), DataType::kUint32, floor_div(offset, 4));
  const bool is_quad = !is_coded(storage) && is_vector_access(offset, lane_, 4);
  const bool in_word = !is_quad && lanes_share_word(tensor, offset, lane_);
  if (!is_coded(storage) && !in_word) return read(load.id(), storage, offset);

  // Stands for what was read. No node has a result with a negative number.
  const Expr unit = Expr::result(-++next_name_, in_word ? DataType::kUint32 : in_memory(storage));
  const int bits = bit_size(storage);
  const int per_unit = bit_size(unit.type()) / bits;
  Lanes units = read(load.id(), unit.type(), floor_div(offset, per_unit));
  scopes_.back()[unit.hash()] = std::move(units);
  if (per_unit == 1) return evaluate(decode(storage, unit));
  const Expr shift = cast(Expr::size(mod(offset, per_unit) * bits), unit.type());
  return evaluate(decode(storage, cast((unit >> shift) & ((1 << bits) - 1), DataType::kUint8)));
}

Lanes CodeWriter::read(TensorId tensor, DataType unit, const Dim& offset) {
  const int width = access_width(tensor);
  const auto first = vector_index(offset, width);
  if (!first) {
    return declare(register_type(unit), {elements(tensor, unit, 1, offset)},
                   [&](const auto& x) { return from_storage(unit, 1, x[0]); });
  }

  if (width == 8) return lanes_of(unpacked(declare("uvec4", elements(tensor, unit, 8, *first)[0])));
  std::vector<std::string> quads;
  for (int quad = 0; quad < lanes_ / 4; ++quad) {
    // Bools are tested in their word, which costs a third of unpacking them.
    const std::string text = unit == DataType::kBool
                                 ? fmt::format("bools_in({})", elements(tensor, DataType::kUint32, 1, *first + quad)[0])
                                 : from_storage(unit, 4, elements(tensor, unit, 4, *first + quad)[0]);
    quads.push_back(declare(register_type(unit, 4), text));
  }
  return lanes_of(quads);
}

std::vector<std::string> CodeWriter::unpacked(const std::string& halves) {
  const std::string low = declare("vec4", fmt::format("unpack_halves({}.xy)", halves));
  return {low, declare("vec4", fmt::format("unpack_halves({}.zw)", halves))};
}

Lanes CodeWriter::narrowed(const Lanes& values, RangeCheck check) {
  if (!check) return values;
  return declare("float", {values}, [&](const auto& x) { return fmt::format("narrowed({}, {})", *check, x[0]); });
}

std::string CodeWriter::packed_halves(const Lanes& values) const {
  Lanes all = values;
  all.resize(8, values[0]);
  return fmt::format("pack_halves(vec4({}), vec4({}))", fmt::join(slice(all, 0, 4), ", "),
                     fmt::join(slice(all, 4), ", "));
}

void CodeWriter::assign(const std::string& name, const Expr& value) {
  const Lanes values = evaluate(value);
  for (int lane = 0; lane < lanes_; ++lane) line(fmt::format("{}[{}] = {};", name, lane, at_lane(values, lane)));
}

void CodeWriter::assign_packed(const std::string& name, const Expr& value, RangeCheck check) {
  if (value.is_constant(0)) return line(name + " = uvec4(0);");
  if (value.op() == Op::kBranch) {
    if (const Lanes condition = evaluate(value.operands()[0]); condition.size() == 1) {
      line(fmt::format("if ({}) {{", condition[0]));
      code_ += nested([&] { assign_packed(name, value.operands()[1], check); });
      line("} else {");
      code_ += nested([&] { assign_packed(name, value.operands()[2], check); });
      return line("}");
    }
  }
  // Halves that are only being moved are not converted on the way.
  if (value.op() == Op::kLoad && access_width(value.id()) == 8) {
    if (const auto first = vector_index(shader_.graph().offset_of(value), 8)) {
      return line(fmt::format("{} = {};", name, elements(value.id(), DataType::kFloat16, 8, *first)[0]));
    }
  }
  const Lanes values = evaluate(value);
  if (lanes_ == 8) return line(fmt::format("{} = {};", name, packed_halves(narrowed(values, check))));
  const std::string whole = fmt::format("{}({})", register_type(value.type(), 4), fmt::join(values, ", "));
  line(fmt::format("{} = {}({});", name, is_float(value.type()) ? "floatBitsToUint" : "uvec4", whole));
}

void CodeWriter::only_if(const Expr& condition, const std::function<void()>& body) {
  if (condition.is_constant(1)) return body();
  for_each_distinct(evaluate(condition), [&](const std::string& holds) {
    line(fmt::format("if ({}) {{", holds));
    code_ += nested(body);
    line("}");
  });
}

void CodeWriter::store(TensorId tensor, const Index& position, const Expr& value, const Expr& condition) {
  const Tensor& target = shader_.graph().tensors[tensor];
  const Dim offset = target.offset_of(position);
  const Expr stored = is_coded(target.storage) ? encode(target.storage, value) : value;
  only_if(condition, [&] {
    if (bit_size(target.storage) < 8) return write_part_of_byte(tensor, offset, stored);
    write(tensor, offset, narrowed(evaluate(stored), shader_.check_output()));
  });
}

void CodeWriter::store_largest(TensorId tensor, const Index& position, const Expr& value, const Expr& condition) {
  ensure(lanes_ == 1, "a scatter has one lane");
  only_if(condition, [&] {
    const Lanes words = index(shader_.graph().tensors[tensor].offset_of(position));
    line(shader_.keep_largest(tensor, words[0], evaluate(value)[0]));
  });
}

void CodeWriter::write(TensorId tensor, const Dim& offset, Lanes values) {
  const DataType storage = in_memory(shader_.graph().tensors[tensor].storage);
  const auto set = [&](const std::string& element, const std::string& text) {
    line(fmt::format("{} = {};", element, text));
  };
  const int width = access_width(tensor);
  if (const auto first = vector_index(offset, width)) {
    if (width == 8) return set(elements(tensor, storage, 8, *first)[0], packed_halves(values));
    values.resize(lanes_, values[0]);
    for (int quad = 0; quad < lanes_ / 4; ++quad) {
      set(elements(tensor, storage, 4, *first + quad)[0], to_storage(storage, slice(values, 4 * quad, 4 * quad + 4)));
    }
    return;
  }
  const Lanes targets = elements(tensor, storage, 1, offset);
  for (int lane = 0; lane < std::ssize(targets); ++lane) {
    set(targets[lane], to_storage(storage, std::span(&at_lane(values, lane), 1)));
  }
}

// Other threads may be writing the rest of the byte. The last element also clears what is left of its own.
void CodeWriter::write_part_of_byte(TensorId tensor, const Dim& offset, const Expr& code) {
  const Tensor& target = shader_.graph().tensors[tensor];
  const int bits = bit_size(target.storage);
  const auto word = [](const Dim& value) { return cast(Expr::size(value), DataType::kUint32); };
  const Expr shift = word(mod(offset, 32 / bits) * bits);
  const Expr own =
      where(below(offset + 1, element_count(target.shape)), word((1 << bits) - 1), word(255) >> (shift & 7));
  const Lanes words = index(floor_div(offset, 32 / bits));
  const Lanes masks = evaluate(own << shift);
  const Lanes codes = evaluate(cast(code, DataType::kUint32) << shift);
  for (int lane = 0; lane < std::max(std::ssize(words), std::ssize(masks)); ++lane) {
    line(shader_.set_bits(tensor, at_lane(words, lane), at_lane(masks, lane), at_lane(codes, lane)));
  }
}

std::string CodeWriter::finish() {
  if (!code_.empty()) code_.pop_back();
  return std::exchange(code_, {});
}

Lanes CodeWriter::declare(std::string_view type, const std::vector<Lanes>& operands, const Spell& spell) {
  const auto count = static_cast<int>(std::ranges::max(operands, {}, &Lanes::size).size());
  Lanes names;
  for (int lane = 0; lane < count; ++lane) {
    std::vector<std::string> texts;
    texts.reserve(operands.size());
    for (const Lanes& operand : operands) texts.push_back(at_lane(operand, lane));
    names.push_back(declare(type, spell(texts)));
  }
  return names;
}

std::string CodeWriter::declare(std::string_view type, std::string_view text) {
  std::string name = new_name();
  line(fmt::format("{} {} = {};", type, name, text));
  return name;
}

Lanes CodeWriter::remembered(Digest key, const std::function<Lanes()>& make) {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(key); found != scope.end()) {
      return only_lane_ ? Lanes{at_lane(found->second, *only_lane_)} : found->second;
    }
  }
  Lanes values = make();
  return scopes_.back()[key] = std::move(values);
}

std::string CodeWriter::new_name() { return fmt::format("v{}", next_name_++); }

void CodeWriter::line(std::string_view text) { code_ += fmt::format("{:{}}{}\n", "", 2 * (scopes_.size() - 1), text); }

std::string CodeWriter::nested(const std::function<void()>& body) {
  std::string outer = std::exchange(code_, {});
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  return std::exchange(code_, std::move(outer));
}

void CodeWriter::for_each_distinct(const Lanes& conditions, const std::function<void(const std::string&)>& body) {
  if (conditions.size() == 1) return body(conditions[0]);
  for (int lane = 0; lane < lanes_; ++lane) {
    only_lane_ = lane;
    body(conditions[lane]);
  }
  only_lane_.reset();
}

}  // namespace pumice::kernels
