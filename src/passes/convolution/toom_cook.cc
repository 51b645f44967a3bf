// The Toom-Cook construction, transposed: evaluate two polynomials at some points and at infinity, multiply their
// values, and interpolate by Lagrange's formula.
#include "passes/convolution/toom_cook.h"

#include <cmath>
#include <vector>

namespace pumice::passes {
namespace {

using Row = std::vector<float>;

// The coefficients of the monic polynomial with these roots, from the constant up, and zeros up to `length`.
Row from_roots(const Row& roots, size_t length) {
  Row coefficients(length);
  coefficients[0] = 1;
  for (const float root : roots) {
    for (size_t i = length; i-- > 0;) coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - root * coefficients[i];
  }
  return coefficients;
}

}  // namespace

WinogradMatrices::WinogradMatrices(int tile) : output(tile) {
  // With the first, whole numbers stay exact. The second has under half the error of the usual 0, 1, -1, 2, -2.
  const Row points = tile == 2 ? Row{0, 1, -1} : Row{0, 0.75, -0.75, 1.5, -1.5};
  const size_t size = points.size() + 1;
  for (const float point : points) {
    Row others = points;
    std::erase(others, point);
    input.push_back(from_roots(others, size));
    filter.push_back({1, point, point * point});
    // Lagrange's denominators usually go into the filter. Here they cannot make a small weight underflow.
    double denominator = 1;
    for (const float other : others) denominator *= point - other;
    for (int power = 0; power < tile; ++power)
      output[power].push_back(static_cast<float>(std::pow(point, power) / denominator));
  }
  input.push_back(from_roots(points, size));
  filter.push_back({0, 0, 1});
  for (int power = 0; power < tile; ++power) output[power].push_back(power == tile - 1 ? 1 : 0);
}

}  // namespace pumice::passes
