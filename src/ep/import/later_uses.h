// What a graph's floats are used for, as far as the names of its operators tell.
//
// The compiler works that out exactly, but sees one stage of one partition. This stands in for the readers beyond it.
#pragma once

#include <string>
#include <unordered_map>

#include "ep/ort.h"
#include "ir/use.h"

namespace pumice::ep {

// By the name of a value, in `graph` or in the branches of its Ifs. Two branches that share a name share its uses.
using LaterUses = std::unordered_map<std::string, ir::Use>;

// Only the uses that keep a product in fp32: whole, angle, logarithm and unseen.
LaterUses find_later_uses(const OrtGraph* graph);

}  // namespace pumice::ep
