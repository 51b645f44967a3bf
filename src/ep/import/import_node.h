// Copies single nodes and tensors out of ORT.
#pragma once

#include "ep/ort.h"
#include "ops/model.h"

namespace pumice::ep {

// Throws for a type that Pumice does not have.
ops::Attribute read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type);

// All of a node but its bodies. Throws if an attribute cannot be read.
ops::Node import_node(const OrtNode* node);

// `tensor` is in host memory.
ops::ConstantPtr import_tensor(const OrtValue* tensor, ir::Constant::Bytes how);

}  // namespace pumice::ep
