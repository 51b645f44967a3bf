#include "kernels/gemm/own_vectors.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace pumice::kernels::gemm {

using namespace ir;

void OwnVectors::add(Point point, const Expr& value, const Expr& is_own) {
  values_.push_back(point(value));
  points_.push_back(std::move(point));
  is_own_.push_back(is_own);
}

std::string OwnVectors::write_loads(int most) {
  const std::vector<Expr> loads = certain_parts(values_, [](const Expr& part) {
    return part.op() == Op::kLoad && std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) == 0;
  });
  for (const Expr& load : loads | std::views::take(most)) code_.evaluate(load);
  return code_.finish();
}

std::string OwnVectors::write_stores() {
  for (size_t i = 0; i < values_.size(); ++i) write_store(code_, node_, values_[i], points_[i], is_own_[i]);
  return code_.finish();
}

}  // namespace pumice::kernels::gemm
