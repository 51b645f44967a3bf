// What a graph's floats are used for, as far as the names of its operators tell.
//
// `precision=fp16` needs to know that. The compiler works it out exactly, but sees only one stage of one partition, so
// this coarser guess covers the readers in later stages, in other partitions and on the CPU.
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
