// Decides whether a program can serve a run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "program/program.h"

namespace pumice::program {

// What compiling may depend on: the shapes of a run's inputs, and the contents of the few that it asks for.
struct RunFacts {
  std::vector<std::vector<int64_t>> shapes;
  std::function<std::vector<std::byte>(size_t input)> read_input;
};

// The values of a program's symbols: every axis of every input, and then every element of every host input.
using Symbols = std::span<const int64_t>;

// Nothing if the run's inputs have other ranks than the program's, or its host inputs other shapes.
std::optional<std::vector<int64_t>> symbols_for(const Program& program, const RunFacts& facts);

bool passes_guards(const Program& program, Symbols symbols);

}  // namespace pumice::program
