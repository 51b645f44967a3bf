#include "ops/lowering/composition.h"

#include <algorithm>
#include <numeric>

#include "ops/lowering/operator.h"

namespace pumice::ops {

const Composition::Name& Composition::first_output() const {
  const auto found = std::ranges::find_if_not(node_.outputs, &Name::empty);
  return found == node_.outputs.end() ? node_.name : *found;
}

// The name of the operator's output is unique in the model, so a name that is derived from it is unique too.
Composition::Name Composition::new_name() { return fmt::format("{}\n{}", first_output(), names_++); }

Composition::Name Composition::constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  Name name = new_name();
  model_.constants[name] = std::make_shared<const ir::Constant>(type, std::move(shape), bytes);
  return name;
}

Composition::Name Composition::scalar(DataType type, double value) {
  std::vector<std::byte> bytes(byte_size(type));
  ir::Scalar::from_real(type, value).write(type, bytes.data());
  return constant(type, {}, bytes);
}

Composition::Name Composition::integers(const std::vector<int64_t>& values) {
  return constant(DataType::kInt64, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

Composition::Name Composition::add(std::string op, std::vector<Name> inputs, Attributes attributes) {
  return add_with_outputs(1, std::move(op), std::move(inputs), std::move(attributes))[0];
}

std::vector<Composition::Name> Composition::add_with_outputs(size_t count, std::string op, std::vector<Name> inputs,
                                                             Attributes attributes, std::string_view domain) {
  std::vector<Name> outputs(count);
  std::ranges::generate(outputs, [&] { return new_name(); });
  model_.nodes.push_back({.domain = std::string(domain),
                          .op = std::move(op),
                          .version = kNewestOpset,
                          .inputs = std::move(inputs),
                          .outputs = outputs,
                          .attributes = std::move(attributes),
                          .part_of = describe(node_)});
  return outputs;
}

Composition::Name Composition::channels_first(const Name& x, int rank) {
  Call::require(rank >= 2, "the input has no channels");
  std::vector<int64_t> order = unpermuted(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return add("Transpose", {x}, {{"perm", order}});
}

Composition::Name Composition::channels_last(const Name& x, int rank) {
  Call::require(rank >= 2, "the input has no channels");
  std::vector<int64_t> order = unpermuted(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return add("Transpose", {x}, {{"perm", order}});
}

Model Composition::finish(const std::vector<Name>& results) {
  for (size_t i = 0; i < std::min(results.size(), node_.outputs.size()); ++i) {
    add("Identity", {results[i]});
    model_.nodes.back().outputs = {node_.outputs[i]};
  }
  return std::move(model_);
}

std::vector<int64_t> unpermuted(int rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace pumice::ops
