#include "program/guards.h"

#include <algorithm>

#include "ir/evaluate.h"

namespace pumice::program {

std::optional<std::vector<int64_t>> symbols_for(const Program& program, const RunFacts& facts) {
  std::vector<int64_t> symbols;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (facts.shapes[i].size() != program.inputs[i].rank) return std::nullopt;
    symbols.insert(symbols.end(), facts.shapes[i].begin(), facts.shapes[i].end());
  }
  for (const auto& [input, shape] : program.host_inputs) {
    if (facts.shapes[input] != shape) return std::nullopt;
    const ir::DataType type = program.inputs[input].type;
    const std::vector<std::byte> bytes = facts.read_input(input);
    for (size_t at = 0; at < bytes.size(); at += byte_size(type))
      symbols.push_back(ir::Scalar::read(type, &bytes[at]).bits());
  }
  return symbols;
}

bool passes_guards(const Program& program, Symbols symbols) {
  ir::Evaluator values(symbols);
  return std::ranges::all_of(program.guards, [&](const ir::Expr& guard) { return values(guard).integer != 0; });
}

}  // namespace pumice::program
