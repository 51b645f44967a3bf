#include "ops/tensor/strided.h"

#include <fmt/format.h>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Where an element lies in the flat tensor. Input 1 has the extents.
Dim offset_of(const Call& op, const Index& i) {
  const auto fixed = op.get<std::vector<int64_t>>("fixed_strides");
  const auto units = op.get<std::vector<int64_t>>("stride_units");
  op.require(fixed.size() == i.size(), "it has rank {}, and is given {} strides", i.size(), fixed.size());
  Dim offset = op.integer("offset", 0);
  for (size_t axis = 0; axis < i.size(); ++axis)
    offset = offset + i[axis] * (fixed[axis] != 0 ? fixed[axis] : units[axis] * op.input(1).shape[1 + i.size() + axis]);
  return offset;
}

Outputs lower_read(Call& op) {
  const Value& flat = op.input(0);
  const Shape shape = slice(op.input(1).shape, 1, 1 + op.input(1).rank() / 2);
  return op.map(flat.type, shape, [&](const Index& i) { return flat({offset_of(op, i)}); });
}

// It is a scatter, so that what lies between the elements stays as it is.
Outputs lower_write(Call& op) {
  const Value& x = op.input(0);
  Index last = x.shape;
  for (Dim& size : last) size = size - 1;
  const Dim span = op.equals(element_count(x.shape), 0) ? 0 : offset_of(op, last) + 1;
  NodeBuilder node(op);
  const Index i = node.keep(x.shape);
  node.only_if(ir::truth(true));
  return node.store(x.type, {span}, {offset_of(op, i)}, x(i));
}

Node node_of(const char* op, std::string description, const StridedForm& form) {
  return {.domain = std::string(kInternalDomain),
          .op = op,
          .attributes = {{"offset", form.offset},
                         {"fixed_strides", form.fixed_strides},
                         {"stride_units", form.stride_units}},
          .part_of = std::move(description)};
}

// Returns its name.
std::string add_extents(Model& model, const std::string& of, std::vector<DeclaredAxis> sizes) {
  const size_t rank = sizes.size();
  sizes.insert(sizes.begin(), int64_t{0});
  sizes.resize(1 + 2 * rank, "");
  return model.inputs.emplace_back(Input{of + " extents", ir::DataType::kInt32, std::move(sizes)}).name;
}

}  // namespace

void read_strided(Model& model, size_t input, const StridedForm& form) {
  const Input dense = model.inputs[input];
  const std::string flat = dense.name + " flat";
  model.inputs[input] = {flat, dense.type};
  Node node = node_of("ReadStrided", fmt::format("input {}", input), form);
  node.inputs = {flat, add_extents(model, flat, dense.shape.value())};
  node.outputs = {dense.name};
  model.nodes.insert(model.nodes.begin(), std::move(node));
}

void write_strided(Model& model, size_t output, const StridedForm& form) {
  Node node = node_of("WriteStrided", fmt::format("output {}", output), form);
  const std::string flat = node.part_of + " flat";
  node.inputs = {model.outputs[output],
                 add_extents(model, flat, std::vector<DeclaredAxis>(form.fixed_strides.size(), ""))};
  node.outputs = {model.outputs[output] = flat};
  model.nodes.push_back(std::move(node));
}

std::vector<int64_t> extents_shape(const StridedForm& form, std::span<const int64_t> sizes,
                                   std::span<const int64_t> strides) {
  std::vector<int64_t> shape{0};
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  for (size_t axis = 0; axis < strides.size(); ++axis)
    shape.push_back(form.fixed_strides[axis] != 0 ? 1 : strides[axis] / form.stride_units[axis]);
  return shape;
}

Operators strided_operators() {
  return {
      {.name = "ReadStrided", .types = kAnyType, .lower = lower_read, .domain = kInternalDomain},
      {.name = "WriteStrided", .types = kAnyType, .lower = lower_write, .domain = kInternalDomain},
  };
}

}  // namespace pumice::ops
