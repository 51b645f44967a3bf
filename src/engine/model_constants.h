// Keeps a model's weights on the host, for the programs that may be compiled later.
#pragma once

#include "ops/model.h"

namespace pumice::engine {

// Copies the bytes that the constants of the model and of its bodies borrow. The large ones are spilled to files.
void keep_constants(const ops::Model& model);

}  // namespace pumice::engine
