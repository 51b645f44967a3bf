// Lowers nodes, one after another, into one graph. It is the part that lowering a stage and checking a graph share.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <unordered_map>

#include "ops/lowering/branching.h"
#include "ops/lowering/call.h"
#include "ops/lowering/host_folder.h"
#include "ops/stage.h"

namespace pumice::ops {

class NodeLowerer {
 protected:
  using Constants = std::map<std::string, ConstantPtr, std::less<>>;

  // It reads the constants of `model`, which outlives it, and `constants` as well.
  NodeLowerer(const Model& model, Constants constants, ir::Merges merges, const InputReader& read_input)
      : constants_(std::move(constants)),
        symbols_(std::move(merges)),
        host_(graph_, symbols_, read_input),
        branching_(graph_, symbols_, host_),
        model_(model) {}

  void add_input(const Input& input, std::span<const int64_t> sizes);
  // Returns the nodes that must wait for a later stage.
  std::vector<NodePtr> lower_all(std::span<const NodePtr> nodes);

  ConstantPtr constant_named(const std::string& name) const;
  // Nothing if no node has made it yet.
  std::optional<Value> find(const std::string& name);
  // Among the node's inputs that have been made.
  std::optional<std::string> wrong_type_in(const Node& node);

  Constants constants_;  // Those that are not among the model's own.
  ir::Graph graph_;
  ir::Symbols symbols_;
  HostFolder host_;
  Branching branching_;
  std::unordered_map<std::string, ir::TensorId> tensors_;
  bool progressed_ = false;

 private:
  bool is_ready(const std::string& name) const;
  bool try_to_lower(const Node& node, std::deque<NodePtr>& pending);
  std::string shapes_of(const std::vector<std::optional<Value>>& inputs) const;

  const Model& model_;
  std::map<std::string, Dim> named_sizes_;
};

}  // namespace pumice::ops
