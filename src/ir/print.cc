#include "ir/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

// Names the expressions that are used more than once, so that the text is as small as the graph.
class Printer {
 public:
  std::string text(const Dim& dim) {
    std::string sum;
    for (const Term& term : dim.terms()) {
      std::vector<std::string> factors;
      if (std::abs(term.coefficient) != 1) factors.push_back(std::to_string(std::abs(term.coefficient)));
      for (const AtomPtr& atom : term.atoms) factors.push_back(text(*atom));
      const char* sign = term.coefficient < 0 ? (sum.empty() ? "-" : " - ") : (sum.empty() ? "" : " + ");
      sum += fmt::format("{}{}", sign, fmt::join(factors, "*"));
    }
    if (sum.empty()) return std::to_string(dim.offset());
    if (dim.offset() == 0) return sum;
    return fmt::format("{} {} {}", sum, dim.offset() < 0 ? '-' : '+', std::abs(dim.offset()));
  }

  std::string text(const Expr& expr) {
    if (const auto named = names_.find(expr.hash()); named != names_.end()) return named->second;
    const Scalar& value = expr.parts().value;
    switch (expr.op()) {
      case Op::kConstant: return is_float(value.type) ? fmt::format("{:g}", value.real) : std::to_string(value.integer);
      case Op::kSize: return text(expr.dims()[0]);
      case Op::kBelow: return fmt::format("({} < 0)", text(expr.dims()[0]));
      case Op::kLoad: return fmt::format("t{}[{}]", expr.id(), list(expr.dims()));
      case Op::kResult: return fmt::format("result{}", expr.id());
      case Op::kCast: return fmt::format("{}({})", name_of(expr.type()), list(expr.operands()));
      case Op::kCheck: return fmt::format("check({}, {})", list(expr.operands()), list(expr.dims()));
      case Op::kShuffle: return fmt::format("shuffle({}, {} of {})", list(expr.operands()), expr.id(), value.integer);
      default: return fmt::format("{}({})", name_of(expr.op()), list(expr.operands()));
    }
  }

  template <typename T>
  std::string list(const std::vector<T>& items) {
    std::vector<std::string> texts;
    texts.reserve(items.size());
    for (const T& item : items) texts.push_back(text(item));
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::string text(const Node& node) {
    std::string lines = name_shared_parts(node);
    std::string primitive(name_of(node.primitive));
    node.visit(
        [&](const Map& map) {
          if (map.condition) lines += line("only if", *map.condition);
        },
        [&](const Reduce& reduce) {
          for (int i = 0; const Reduction& reduction : reduce.reductions)
            lines += line(fmt::format("result{} = {} over", i++, name_of(reduction.combine)), reduction.term);
          if (reduce.condition) lines += line("only if", *reduce.condition);
        },
        [&](const Contract& contract) {
          if (contract.half_operands) primitive += ".half";
          if (const auto& groups = contract.groups)
            lines += line("entry =", groups->entry) + line("rows =", groups->rows);
          for (int i = Contract::kResults; const Expr& term : contract.statistics)
            lines += line(fmt::format("result{} = add over", i++), term);
          if (const auto& layer = contract.hidden_layer) {
            lines += line(fmt::format("result0 = add over ({})", loops({layer->input})), layer->lhs * layer->rhs) +
                     line(fmt::format("result{} =", Contract::hidden_unit().id()), layer->value);
          }
          lines += line("lhs =", contract.lhs) + line("rhs =", contract.rhs);
          if (contract.sums_rows) lines += "  result1, result2 = add over lhs, mul(lhs, lhs)\n";
          if (!contract.condition.is_constant(1)) lines += line("only if", contract.condition);
        },
        [&](const Attention& attention) {
          if (attention.half_operands) primitive += ".half";
          lines += line("query =", attention.query) + line("key =", attention.key) + line("score =", attention.score) +
                   line("values =", attention.values);
          if (const auto& keys = attention.visible_keys) lines += line("from", keys->begin) + line("up to", keys->end);
        },
        [&](const Scan& scan) {
          lines += line(fmt::format("result0 = running {} of", name_of(scan.combine)), scan.element);
        },
        [&](const Sort& sort) { lines += line("key =", sort.key); },
        [&](const Transform& transform) {
          lines += line("element =", transform.element) + line("only if", transform.condition);
          if (!transform.direct_sum) return;
          lines += fmt::format("  or directly, over ({}):\n", loops({transform.direct_sum->step}));
          for (const Expr& term : transform.direct_sum->terms) lines += line("  +", term);
        });
    if (node.updated >= 0) lines += fmt::format("  t{} updates t{}\n", node.output, node.updated);
    lines += line(fmt::format("t{}[{}] =", node.output, list(node.position)), node.value);
    return fmt::format("{} ({}) over ({}) from {}\n{}", primitive, loops(node.kept), loops(node.reduced), node.origins,
                       lines);
  }

 private:
  std::string text(const Atom& atom) {
    const auto operand = [&](const Dim& dim) {
      return dim.constant() || dim.as_atom() ? text(dim) : fmt::format("({})", text(dim));
    };
    switch (atom.kind) {
      case Atom::Kind::kSymbol: return atom.id == kIterationSymbol ? "iteration" : fmt::format("s{}", atom.id);
      case Atom::Kind::kVariable: return fmt::format("i{}", atom.id);
      case Atom::Kind::kFloorDiv: return fmt::format("({} / {})", operand(atom.left), operand(atom.right));
      case Atom::Kind::kMod: return fmt::format("({} % {})", operand(atom.left), operand(atom.right));
      case Atom::Kind::kMin: return fmt::format("min({}, {})", text(atom.left), text(atom.right));
      case Atom::Kind::kMax: return fmt::format("max({}, {})", text(atom.left), text(atom.right));
      default: return text(*atom.computed);
    }
  }

  std::string line(std::string_view head, const Expr& expr) { return fmt::format("  {} {}\n", head, text(expr)); }

  std::string loops(const Index& variables) {
    std::vector<std::string> texts;
    for (const Dim& variable : variables) {
      if (!variable.constant()) texts.push_back(fmt::format("{} < {}", text(variable), text(variable.as_atom()->left)));
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::string name_shared_parts(const Node& node) {
    const std::vector<Expr> parts = parts_of(node.expressions());
    std::map<Digest, int> uses;
    for (const Expr& part : parts) {
      for (const Expr& operand : part.operands()) ++uses[operand.hash()];
    }
    std::string lines;
    for (const Expr& part : parts) {
      if (uses[part.hash()] < 2 || part.operands().empty()) continue;
      const std::string name = fmt::format("e{}", names_.size());
      lines += line(name + " =", part);
      names_[part.hash()] = name;
    }
    return lines;
  }

  std::map<Digest, std::string> names_;
};

std::string declaration(TensorId id, const Tensor& tensor) {
  static constexpr std::string_view kRoles[] = {"input", "output", "tensor", "constant", "folded"};
  std::string line = fmt::format("{} t{}: {}{}", kRoles[static_cast<int>(tensor.role)], id, name_of(tensor.type),
                                 to_string(tensor.shape));
  if (tensor.storage != tensor.type) line += fmt::format(" as {}", name_of(tensor.storage));
  if (tensor.axis_order != iota(tensor.shape.size())) line += fmt::format(" in order {}", tensor.axis_order);
  return line + "\n";
}

}  // namespace

std::string to_string(const Dim& dim) { return Printer().text(dim); }
std::string to_string(const Shape& shape) { return fmt::format("[{}]", Printer().list(shape)); }
std::string to_string(const Expr& expr) { return Printer().text(expr); }

std::string to_string(const Graph& graph) {
  std::string text;
  std::set<TensorId> declared;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : join(node.inputs(), {node.output})) {
      if (declared.insert(id).second) text += declaration(id, graph.tensors[id]);
    }
    if (node.loop >= 0)
      text += fmt::format("in loop {}, for iteration < {}: ", node.loop, to_string(graph.loops[node.loop].iterations));
    text += Printer().text(node) + "\n";
  }
  return text;
}

}  // namespace pumice::ir
