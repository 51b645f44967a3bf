// The names that users know the counters by.
#pragma once

#include <array>
#include <utility>

#include "base/stats.h"

namespace pumice::api {

inline constexpr std::array kCounters = {
    std::pair{"submits", &Stats::submits},
    std::pair{"waits", &Stats::waits},
    std::pair{"shaders_compiled", &Stats::shaders_compiled},
    std::pair{"programs_built", &Stats::programs_built},
    std::pair{"device_bytes", &Stats::device_bytes},
    std::pair{"staging_bytes", &Stats::staging_bytes},
};

}  // namespace pumice::api
