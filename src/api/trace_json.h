// A trace as the JSON that python/onnxruntime_ep_pumice/_trace.py reads.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/trace.h"

namespace pumice::api {

using Json = nlohmann::ordered_json;

Json json_of(const engine::Trace::Contents& contents);

}  // namespace pumice::api
