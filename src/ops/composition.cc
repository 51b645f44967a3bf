#include "ops/composition.h"

#include <algorithm>

#include "ops/registry.h"

namespace pumice::ops {

// An operator's outputs are unique in the model, so names made from one are too.
Composition::Name Composition::new_name() { return fmt::format("{}\n{}", node_.outputs[0], names_++); }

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
                                                             Attributes attributes) {
  std::vector<Name> outputs(count);
  std::ranges::generate(outputs, [&] { return new_name(); });
  model_.nodes.push_back({.name = node_.name.empty() ? node_.outputs[0] : node_.name,
                          .op = std::move(op),
                          .version = kNewestOpset,
                          .inputs = std::move(inputs),
                          .outputs = outputs,
                          .attributes = std::move(attributes)});
  return outputs;
}

Model Composition::finish(const std::vector<Name>& results) {
  for (size_t i = 0; i < std::min(results.size(), node_.outputs.size()); ++i) {
    add("Identity", {results[i]});
    model_.nodes.back().outputs = {node_.outputs[i]};
  }
  return std::move(model_);
}

}  // namespace pumice::ops
