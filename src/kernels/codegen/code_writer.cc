#include "kernels/codegen/code_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "ir/codes.h"
#include "ir/rewrite.h"
#include "kernels/codegen/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// In vectors. Small enough that an index without it still fits the index type.
constexpr int64_t kLargestDisplacement = 1 << 22;

const std::string& at_component(const Components& values, int component) {
  return values[values.size() == 1 ? 0 : component];
}

Components components_of(const std::vector<std::string>& vectors) {
  Components values;
  for (const std::string& vector : vectors) {
    for (const char name : {'x', 'y', 'z', 'w'}) values.push_back(fmt::format("{}.{}", vector, name));
  }
  return values;
}

// Bytes stand for bools.
std::string from_storage(DataType storage, int components, std::string_view text) {
  if (storage == DataType::kBool)
    return fmt::format("{}({}({}))", register_type(storage, components), register_type(DataType::kUint8, components),
                       text);
  return byte_size(storage) < 4 ? fmt::format("{}({})", register_type(storage, components), text) : std::string(text);
}

std::string to_storage(DataType storage, std::span<const std::string> values) {
  const auto components = static_cast<int>(values.size());
  const std::string whole =
      fmt::format("{}({})", register_type(storage == DataType::kBool ? DataType::kUint8 : storage, components),
                  fmt::join(values, ", "));
  return byte_size(storage) < 4 ? fmt::format("{}({})", storage_type(storage, components), whole) : whole;
}

}  // namespace

bool components_share_word(const Tensor& tensor, const Dim& offset, const Dim& component) {
  const int per_word = 32 / std::min(bit_size(tensor.storage), 32);
  return per_word >= 4 && offset.depends_on(component) && !floor_div(offset, per_word).depends_on(component) &&
         exact_div(element_count(tensor.shape), per_word);
}

CodeWriter::CodeWriter(ShaderWriter& shader, int components) : shader_(shader), components_(components), scopes_(1) {
  component_ = Dim::variable(next_variable_--, components);
  if (components == 1) return;
  Components& numbers = scopes_[0][component_.as_atom()->hash];
  for (int component = 0; component < components; ++component) numbers.push_back(shader_.index(component));
}

Dim CodeWriter::argument(const std::string& name, const Dim& extent) {
  Dim variable = Dim::variable(next_variable_--, extent);
  if (variable != 0) scopes_[0][variable.as_atom()->hash] = {name};
  return variable;
}

Dim CodeWriter::vector_argument(const std::string& name, const Dim& vectors) {
  return argument(name, vectors) * components_ + component_;
}

void CodeWriter::assume(const Expr& expr, const std::string& name, int elements) {
  Components& names = scopes_[0][expr.hash()] = {};
  for (int i = 0; i < elements; ++i) names.push_back(fmt::format("{}[{}]", name, i));
}

Components CodeWriter::evaluate(const Expr& expr) {
  if (expr.is_uniform()) return {shader_.value(expr)};
  shader_.use(expr.op() == Op::kRoundHalf ? DataType::kFloat16 : expr.type());
  return remembered(expr.hash(), [&] { return compute(expr); });
}

Components CodeWriter::compute(const Expr& expr) {
  switch (expr.op()) {
    case Op::kLoad: return load(expr);
    case Op::kBranch: return choose(expr);
    case Op::kShuffle: return shuffled(expr);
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
  std::vector<Components> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(evaluate(operand));
  if (expr.op() == Op::kDiv && expr.type() == DataType::kFloat32 && expr.operands()[1].is_uniform())
    return declare("float", operands,
                   [](const auto& x) { return fmt::format("precise_quotient({}, {})", x[0], x[1]); });
  return declare(register_type(expr.type()), operands,
                 [&](const auto& x) { return operation(expr.op(), expr.operands().back().type(), expr.type(), x); });
}

Components CodeWriter::index(const Dim& dim) {
  if (dim.is_uniform()) return {shader_.index(dim)};
  if (const Atom* atom = dim.as_atom()) return index(*atom);
  return remembered(dim.hash(), [&] {
    // Terms that the components share are added once, and first.
    const Affine affine = split_uniform(dim);
    std::vector<std::string> shared;
    std::vector<Components> separate;
    if (affine.uniform != 0) shared.push_back(shader_.index(affine.uniform));
    for (const auto& [scale, varying] : affine.parts) {
      Components product{scale == 1 ? "" : shader_.index(scale)};
      for (const AtomPtr& factor : varying.terms()[0].atoms) {
        const Components values = index(*factor);
        if (product.size() < values.size()) product.resize(values.size(), product[0]);
        for (int component = 0; component < std::ssize(product); ++component) {
          product[component] += (product[component].empty() ? "" : " * ") + at_component(values, component);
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

Components CodeWriter::index(const Atom& atom) {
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

Components CodeWriter::quotient(const Dim& dividend, const Dim& divisor) {
  return remembered(Digest::of_all(dividend.hash(), divisor.hash()), [&] {
    const char* function = proves_at_most(0, dividend) ? "quotient" : "floor_quotient";
    const bool multiplies = !divisor.constant() && !shader_.has_wide_indices();
    const std::string by = multiplies ? shader_.parameter({.kind = Parameter::Kind::kReciprocal, .size = divisor})
                                      : shader_.index(divisor);
    return declare("index_t", {index(dividend)},
                   [&](const auto& x) { return fmt::format("{}({}, {})", function, x[0], by); });
  });
}

Components CodeWriter::is_below_zero(const Dim& dim) {
  // A bound that falls between vectors is the same for all components.
  const Dim first = dim - component_;
  const bool shared = components_ > 1 && is_vector_access(dim, component_, components_);
  return declare("bool", {index(shared ? first : dim)}, [](const auto& x) { return fmt::format("{} < 0", x[0]); });
}

Components CodeWriter::choose(const Expr& branch) {
  // Padding around halves: with only the load behind the test, drivers predicate it, and many can be in flight.
  const Expr& chosen = branch.operands()[1];
  if (chosen.op() == Op::kLoad && access_width(chosen.id()) == 8 && branch.operands()[2].is_constant(0) &&
      !only_component_ && evaluate(branch.operands()[0]).size() == 1) {
    const std::string bits = new_name();
    line(fmt::format("uvec4 {};", bits));
    assign_packed(bits, branch);
    return components_of(unpacked(bits));
  }

  Components results;
  for_each_distinct(evaluate(branch.operands()[0]), [&](const std::string& condition) {
    // Whether the components differ is known only once both sides are written.
    std::array<Components, 2> values;
    std::array<std::string, 2> sides;
    for (const int side : {0, 1}) sides[side] = nested([&] { values[side] = evaluate(branch.operands()[1 + side]); });
    for (int component = 0; component < std::max(std::ssize(values[0]), std::ssize(values[1])); ++component) {
      const std::string& name = results.emplace_back(new_name());
      line(fmt::format("{} {};", register_type(branch.type()), name));
      for (const int side : {0, 1})
        sides[side] += nested([&] { line(fmt::format("{} = {};", name, at_component(values[side], component))); });
    }
    line(fmt::format("if ({}) {{", condition));
    code_ += sides[0];
    line("} else {");
    code_ += sides[1];
    line("}");
  });
  return results;
}

Components CodeWriter::shuffled(const Expr& shuffle) {
  const auto group = static_cast<int>(shuffle.parts().value.integer);
  ensure(!only_component_ && components_ % group == 0, "a shuffle sees whole groups of columns");
  const Components sums = evaluate(shuffle.operands()[0]);
  if (group == components_) return {sums[shuffle.id()]};
  Components chosen;
  for (int component = 0; component < components_; ++component)
    chosen.push_back(sums[component / group * group + shuffle.id()]);
  return chosen;
}

int CodeWriter::access_width(TensorId tensor) const {
  return std::min(components_, vector_width(shader_.graph().tensors[tensor]));
}

std::optional<Dim> CodeWriter::vector_index(const Dim& offset, int width) {
  if (components_ == 1 || only_component_ || !is_vector_access(offset, component_, width)) return std::nullopt;
  Dim first = floor_div(offset - component_, width);
  // An index made from a result can differ between components without depending on the component variable.
  return first.dependence().device && index(first).size() > 1 ? std::nullopt : std::optional(first);
}

Components CodeWriter::elements(TensorId tensor, DataType unit, int width, const Dim& at) {
  const bool separates = std::abs(at.offset()) < kLargestDisplacement && proves_at_most(0, at - at.offset());
  const int64_t displacement = separates ? at.offset() : 0;
  Components texts = index(at - displacement);
  for (std::string& text : texts) text = shader_.element(tensor, unit, width, text, displacement);
  return texts;
}

Components CodeWriter::load(const Expr& load) {
  const Tensor& tensor = shader_.graph().tensors[load.id()];
  const DataType storage = tensor.storage;
  const Dim offset = shader_.graph().offset_of(load);
  if (load.type() != evaluated_as(tensor.type)) return read(load.id(), DataType::kUint32, floor_div(offset, 4));
  const bool is_vec4 = !is_coded(storage) && is_vector_access(offset, component_, 4);
  const bool in_word = !is_vec4 && components_share_word(tensor, offset, component_);
  if (!is_coded(storage) && !in_word) return read(load.id(), storage, offset);

  const Expr unit = placeholder(in_word ? DataType::kUint32 : in_memory(storage));
  const int bits = bit_size(storage);
  const int per_unit = bit_size(unit.type()) / bits;
  Components units = read(load.id(), unit.type(), floor_div(offset, per_unit));
  scopes_.back()[unit.hash()] = std::move(units);
  if (per_unit == 1) return evaluate(decode(storage, unit));
  const Expr shift = cast(Expr::size(mod(offset, per_unit) * bits), unit.type());
  return evaluate(decode(storage, cast((unit >> shift) & ((1 << bits) - 1), DataType::kUint8)));
}

Components CodeWriter::read(TensorId tensor, DataType unit, const Dim& offset) {
  const int width = access_width(tensor);
  const auto first = vector_index(offset, width);
  if (!first) {
    return declare(register_type(unit), {elements(tensor, unit, 1, offset)},
                   [&](const auto& x) { return from_storage(unit, 1, x[0]); });
  }

  if (width == 8) return components_of(unpacked(declare("uvec4", elements(tensor, unit, 8, *first)[0])));
  std::vector<std::string> vectors;
  for (int vector = 0; vector < components_ / 4; ++vector) {
    // Bools are tested in their word, which costs a third of unpacking them.
    const std::string text =
        unit == DataType::kBool
            ? fmt::format("bools_in({})", elements(tensor, DataType::kUint32, 1, *first + vector)[0])
            : from_storage(unit, 4, elements(tensor, unit, 4, *first + vector)[0]);
    vectors.push_back(declare(register_type(unit, 4), text));
  }
  return components_of(vectors);
}

std::vector<std::string> CodeWriter::unpacked(const std::string& halves) {
  const std::string low = declare("vec4", fmt::format("unpack_halves({}.xy)", halves));
  return {low, declare("vec4", fmt::format("unpack_halves({}.zw)", halves))};
}

Components CodeWriter::narrowed(const Components& values, RangeCheck check) {
  if (!check) return values;
  return declare("float", {values}, [&](const auto& x) { return fmt::format("narrowed({}, {})", *check, x[0]); });
}

std::string CodeWriter::packed_halves(const Components& values) const {
  Components all = values;
  all.resize(8, values[0]);
  return fmt::format("pack_halves(vec4({}), vec4({}))", fmt::join(slice(all, 0, 4), ", "),
                     fmt::join(slice(all, 4), ", "));
}

void CodeWriter::assign(const std::string& name, const Expr& value) {
  const Components values = evaluate(value);
  for (int component = 0; component < components_; ++component)
    line(fmt::format("{}[{}] = {};", name, component, at_component(values, component)));
}

void CodeWriter::assign_packed(const std::string& name, const Expr& value, RangeCheck check) {
  if (value.is_constant(0)) return line(name + " = uvec4(0);");
  if (value.op() == Op::kBranch) {
    if (const Components condition = evaluate(value.operands()[0]); condition.size() == 1) {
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
  const Components values = evaluate(value);
  if (components_ == 8) return line(fmt::format("{} = {};", name, packed_halves(narrowed(values, check))));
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
  if (store_pairs(tensor, offset, value, condition)) return;
  const Expr stored = is_coded(target.storage) ? encode(target.storage, value) : value;
  only_if(condition, [&] {
    if (bit_size(target.storage) < 8) return write_part_of_byte(tensor, offset, stored);
    write(tensor, offset, narrowed(evaluate(stored), shader_.check_output()));
  });
}

// An epilogue that joins neighbouring columns, as a gate or a rotation does, leaves every second component side by
// side.
bool CodeWriter::store_pairs(TensorId tensor, const Dim& offset, const Expr& value, const Expr& condition) {
  const bool is_computed = scopes_.back().contains(value.hash());  // So it is safe where the condition is false.
  if (components_ != 4 || only_component_ || !is_computed ||
      shader_.graph().tensors[tensor].storage != DataType::kFloat16)
    return false;
  const auto at = [&](int component, const auto& part) { return Rewriter({component_}, {component})(part); };
  std::vector<int> firsts;
  for (const int first : {0, 1}) {
    if (at(first, condition) != at(first + 2, condition)) return false;
    if (at(first, condition).is_constant(0)) continue;
    if (at(first + 2, offset) != at(first, offset) + 1 || !exact_div(at(first, offset), 2)) return false;
    firsts.push_back(first);
  }
  if (std::ranges::count(parts_of({condition, Expr::size(offset)}), Op::kResult, &Expr::op) != 0) return false;

  const Components values = evaluate(value);
  for (const int first : firsts) {
    only_if(at(first, condition), [&] {
      const Components pair =
          narrowed({at_component(values, first), at_component(values, first + 2)}, shader_.check_output());
      const Components word = elements(tensor, DataType::kUint32, 1, floor_div(at(first, offset), 2));
      shader_.use(DataType::kFloat16);
      line(fmt::format("{} = pack_halves(vec2({}));", word[0], fmt::join(pair, ", ")));
    });
  }
  return true;
}

void CodeWriter::store_largest(TensorId tensor, const Index& position, const Expr& value, const Expr& condition) {
  ensure(components_ == 1, "a scatter has one component");
  only_if(condition, [&] {
    const Components words = index(shader_.graph().tensors[tensor].offset_of(position));
    line(shader_.keep_largest(tensor, words[0], evaluate(value)[0]));
  });
}

void CodeWriter::write(TensorId tensor, const Dim& offset, Components values) {
  const DataType storage = in_memory(shader_.graph().tensors[tensor].storage);
  const auto set = [&](const std::string& element, const std::string& text) {
    line(fmt::format("{} = {};", element, text));
  };
  const int width = access_width(tensor);
  if (const auto first = vector_index(offset, width)) {
    if (width == 8) return set(elements(tensor, storage, 8, *first)[0], packed_halves(values));
    values.resize(components_, values[0]);
    for (int vector = 0; vector < components_ / 4; ++vector) {
      set(elements(tensor, storage, 4, *first + vector)[0],
          to_storage(storage, slice(values, 4 * vector, 4 * vector + 4)));
    }
    return;
  }
  const Components targets = elements(tensor, storage, 1, offset);
  for (int component = 0; component < std::ssize(targets); ++component) {
    set(targets[component], to_storage(storage, std::span(&at_component(values, component), 1)));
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
  const Components words = index(floor_div(offset, 32 / bits));
  const Components masks = evaluate(own << shift);
  const Components codes = evaluate(cast(code, DataType::kUint32) << shift);
  for (int component = 0; component < std::max(std::ssize(words), std::ssize(masks)); ++component) {
    line(shader_.set_bits(tensor, at_component(words, component), at_component(masks, component),
                          at_component(codes, component)));
  }
}

std::string CodeWriter::finish() {
  if (!code_.empty()) code_.pop_back();
  return std::exchange(code_, {});
}

Components CodeWriter::declare(std::string_view type, const std::vector<Components>& operands, const Spell& spell) {
  const auto count = static_cast<int>(std::ranges::max(operands, {}, &Components::size).size());
  Components names;
  for (int component = 0; component < count; ++component) {
    std::vector<std::string> texts;
    texts.reserve(operands.size());
    for (const Components& operand : operands) texts.push_back(at_component(operand, component));
    names.push_back(declare(type, spell(texts)));
  }
  return names;
}

std::string CodeWriter::declare(std::string_view type, std::string_view text) {
  std::string name = new_name();
  line(fmt::format("{} {} = {};", type, name, text));
  return name;
}

Components CodeWriter::remembered(Digest key, const std::function<Components()>& make) {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(key); found != scope.end()) {
      return only_component_ ? Components{at_component(found->second, *only_component_)} : found->second;
    }
  }
  Components values = make();
  return scopes_.back()[key] = std::move(values);
}

// Results are the only expressions with no operands and an identity, and no node has one with a negative number.
Expr CodeWriter::placeholder(DataType type) { return Expr::result(-++next_name_, type); }

std::string CodeWriter::new_name() { return fmt::format("v{}", next_name_++); }

void CodeWriter::line(std::string_view text) { code_ += fmt::format("{:{}}{}\n", "", 2 * (scopes_.size() - 1), text); }

std::string CodeWriter::nested(const std::function<void()>& body) {
  std::string outer = std::exchange(code_, {});
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  return std::exchange(code_, std::move(outer));
}

void CodeWriter::for_each_distinct(const Components& conditions, const std::function<void(const std::string&)>& body) {
  if (conditions.size() == 1) return body(conditions[0]);
  for (int component = 0; component < components_; ++component) {
    only_component_ = component;
    body(conditions[component]);
  }
  only_component_.reset();
}

}  // namespace pumice::kernels
