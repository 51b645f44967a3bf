// A convolution reads each pixel many times, so it pays to copy an awkward input once: channels last (NHWC), and padded
// with zeros to whole vectors.
#pragma once

#include "ir/graph.h"

namespace pumice::passes {

// Adds that copy of what the Contract's `load` reads, and makes the node read it, if the node is simple enough.
// `reduced` is the node's reduced loops, with the channel last.
void copy_channels_last(ir::Graph& graph, ir::Node& node, const ir::Expr& load, ir::Index reduced);

}  // namespace pumice::passes
