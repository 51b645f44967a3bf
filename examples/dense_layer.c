/* Computes softmax(x * w) on the GPU, in plain C and with no ONNX Runtime, and prints it. */
#include <pumice/graph.h>
#include <stdio.h>
#include <stdlib.h>

static void check(PumiceResult result) {
  if (result == PUMICE_OK) return;
  fprintf(stderr, "%s\n", PumiceLastError());
  exit(1);
}

int main(void) {
  const float w[2][3] = {{1, 0, -1}, {0, 1, 1}};
  const PumiceShape w_shape = {2, {2, 3}};
  const PumiceShape example = {2, {1, 2}};
  const char* const names[] = {"batch", NULL}; /* The first axis is free. */
  const int64_t last = -1;
  const PumiceAttribute axis = {"axis", PUMICE_INT, &last, 1};

  PumiceGraph* graph = NULL;
  PumiceValue operands[2];
  PumiceValue product = 0;
  PumiceValue result = 0;
  check(PumiceCreateGraph(21, &graph));
  check(PumiceAddInput(graph, PUMICE_FLOAT32, &example, names, &operands[0]));
  check(PumiceAddConstant(graph, PUMICE_FLOAT32, &w_shape, w, sizeof w, &operands[1]));
  check(PumiceAddNode(graph, &(PumiceNode){"MatMul", operands, 2}, &product, 1));
  check(PumiceAddNode(graph, &(PumiceNode){"Softmax", &product, 1, &axis, 1}, &result, 1));

  PumiceExecutable* executable = NULL;
  check(PumiceCompile(graph, &result, 1, NULL, 0, &executable));
  PumiceReleaseGraph(graph);

  float x[2][2] = {{1, 2}, {3, 4}};
  float y[2][3];
  const PumiceArray input = {x, sizeof x, {2, {2, 2}}};
  PumiceArray output = {y, sizeof y};
  check(PumiceRun(executable, &input, 1, &output, 1));
  PumiceReleaseExecutable(executable);

  for (int row = 0; row < 2; ++row) printf("%f %f %f\n", y[row][0], y[row][1], y[row][2]);
  return 0;
}
