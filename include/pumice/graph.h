/* Pumice's graph API: build a graph of ONNX's operators, compile it, and run it on host arrays or record it into the
 * application's own command buffer. It needs no ONNX Runtime. Since PUMICE_API_VERSION 2.
 *
 *   PumiceGraph --PumiceCompile--> PumiceExecutable --PumiceCreatePlan--> PumicePlan --PumiceRecord--> PumiceRecording
 *                                   `--PumiceRun
 *
 * Each object keeps alive what it was made from, so they may be released in any order, and releasing null does nothing.
 * One thread at a time may use a graph. The others may be used by any number at once. A call that fails changes
 * nothing, and PumiceLastError says why. No call keeps a pointer that it is given. */
#ifndef PUMICE_GRAPH_H
#define PUMICE_GRAPH_H

#include "pumice.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A number of ONNX's TensorProto.DataType. These are the common ones. */
typedef int32_t PumiceType;
enum {
  PUMICE_FLOAT32 = 1,
  PUMICE_UINT8 = 2,
  PUMICE_INT8 = 3,
  PUMICE_UINT16 = 4,
  PUMICE_INT16 = 5,
  PUMICE_INT32 = 6,
  PUMICE_INT64 = 7,
  PUMICE_BOOL = 9,
  PUMICE_FLOAT16 = 10,
  PUMICE_FLOAT64 = 11,
  PUMICE_UINT32 = 12,
  PUMICE_UINT64 = 13,
  PUMICE_BFLOAT16 = 16
};

#define PUMICE_MAX_RANK 8

typedef struct PumiceShape {
  int32_t rank;
  int64_t sizes[PUMICE_MAX_RANK];
} PumiceShape;

/* Building. */

typedef struct PumiceGraph PumiceGraph;

/* A tensor of one graph. */
typedef int32_t PumiceValue;
#define PUMICE_OMITTED (-1) /* In place of an optional input. */

/* `opset` is ONNX's version for all of the graph's operators, from 7. */
PUMICE_API PumiceResult PumiceCreateGraph(int32_t opset, PumiceGraph** graph);
PUMICE_API void PumiceReleaseGraph(PumiceGraph* graph);

/* Adds the graph's next input. `names` is null, or has an entry for each axis. An axis with a name is free: it may have
 * another size in each run, which all axes of that name share. `shape` then has an example of it, at which later nodes
 * are checked. */
PUMICE_API PumiceResult PumiceAddInput(PumiceGraph* graph, PumiceType type, const PumiceShape* shape,
                                       const char* const* names, PumiceValue* value);

/* Copies `bytes` bytes of row-major `data`. */
PUMICE_API PumiceResult PumiceAddConstant(PumiceGraph* graph, PumiceType type, const PumiceShape* shape,
                                          const void* data, size_t bytes, PumiceValue* value);

/* What an attribute's `values` are an array of. */
typedef enum PumiceAttributeKind {
  PUMICE_INT = 1,    /* One int64_t. */
  PUMICE_FLOAT = 2,  /* One float. */
  PUMICE_STRING = 3, /* One const char*. */
  PUMICE_TENSOR = 4, /* One PumiceValue, which is a constant. */
  PUMICE_BRANCH = 5, /* The PumiceValues that a branch of an If gives. */
  PUMICE_INTS = 6,
  PUMICE_FLOATS = 7,
  PUMICE_STRINGS = 8
} PumiceAttributeKind;

typedef struct PumiceAttribute {
  const char* name;
  PumiceAttributeKind kind;
  const void* values;
  size_t count;
} PumiceAttribute;

typedef struct PumiceNode {
  const char* op; /* As in ONNX, such as "Conv", or with its domain, such as "com.microsoft.MatMulNBits". */
  const PumiceValue* inputs;
  size_t input_count;
  const PumiceAttribute* attributes;
  size_t attribute_count;
  const char* name; /* For errors and GPU captures. May be null. */
} PumiceNode;

/* Adds a node, and gives its first `output_count` outputs. It fails at once for a wrong number of inputs or outputs, a
 * wrong type, attribute or size. Types and sizes that depend on data are checked only when the graph runs. */
PUMICE_API PumiceResult PumiceAddNode(PumiceGraph* graph, const PumiceNode* node, PumiceValue* outputs,
                                      size_t output_count);

typedef struct PumiceValueInfo {
  PumiceType type;
  PumiceShape shape;  /* With the free sizes at their examples. */
  uint32_t free_axes; /* Bit n is set if the size of axis n follows from free ones. */
} PumiceValueInfo;

/* PUMICE_UNSUPPORTED for a value whose shape depends on data, as NonZero's does, and for those that come after it. */
PUMICE_API PumiceResult PumiceDescribeValue(const PumiceGraph* graph, PumiceValue value, PumiceValueInfo* info);

/* Compiling. */

typedef struct PumiceExecutable PumiceExecutable;

/* One of the provider's options, such as {"precision", "fp16"}. The `device_id` that PumiceAttachDevice gave chooses
 * the application's device. Without that, Pumice opens the GPU itself. */
typedef struct PumiceOption {
  const char* name;
  const char* value;
} PumiceOption;

/* Takes the part of the graph that `outputs` need, and all of its inputs. Shaders are compiled and weights are uploaded
 * when the sizes are first known, by PumiceRun or PumiceCreatePlan. Those two may submit to the device's queue, under
 * the lock of PumiceLockQueue. */
PUMICE_API PumiceResult PumiceCompile(const PumiceGraph* graph, const PumiceValue* outputs, size_t output_count,
                                      const PumiceOption* options, size_t option_count, PumiceExecutable** executable);
PUMICE_API void PumiceReleaseExecutable(PumiceExecutable* executable);

/* Running on the host's arrays. */

/* Row-major, in host memory. */
typedef struct PumiceArray {
  void* data;
  size_t bytes;
  PumiceShape shape;
} PumiceArray;

/* Returns when the outputs are written, and sets their shapes. If one has too few bytes, the call fails, and that one's
 * shape tells what it needs. After an overflow of fp16 it repeats the run by itself. */
PUMICE_API PumiceResult PumiceRun(PumiceExecutable* executable, const PumiceArray* inputs, size_t input_count,
                                  PumiceArray* outputs, size_t output_count);

/* Recording, on an attached device. */

typedef struct PumicePlan PumicePlan;

/* How a tensor lies in memory. All zeros beside its shape is a row-major tensor that starts where it is bound. */
typedef struct PumiceLayout {
  PumiceShape shape;                /* An output's is not read. */
  int32_t has_strides;              /* Otherwise it is row-major. */
  int64_t strides[PUMICE_MAX_RANK]; /* In bytes, for each axis. An input's may be 0, which repeats its elements. */
  int64_t offset;                   /* In bytes, from where it is bound. */
} PumiceLayout;

/* Prepares the graph for tensors of these sizes and layouts. `outputs` may be null, if all are row-major. Bytes between
 * an output's elements are left as they are. PUMICE_UNSUPPORTED, with the node's name, if the graph must read a value
 * back to the host, as one does whose shapes depend on data. */
PUMICE_API PumiceResult PumiceCreatePlan(PumiceExecutable* executable, const PumiceLayout* inputs, size_t input_count,
                                         const PumiceLayout* outputs, size_t output_count, PumicePlan** plan);
PUMICE_API void PumiceReleasePlan(PumicePlan* plan);

PUMICE_API PumiceResult PumiceGetOutputShape(const PumicePlan* plan, size_t output, PumiceShape* shape);
/* The working memory of one run. Its contents do not matter before or after. */
PUMICE_API PumiceResult PumiceGetTemporaryBytes(const PumicePlan* plan, VkDeviceSize* bytes);

/* Part of a buffer whose usage has SHADER_DEVICE_ADDRESS. The temporary one also has TRANSFER_SRC and TRANSFER_DST.
 * `offset` is a multiple of 16. */
typedef struct PumiceBinding {
  VkBuffer buffer;
  VkDeviceSize offset;
  VkDeviceSize size;
} PumiceBinding;

typedef struct PumiceRecording PumiceRecording;

/* Records one run into `commands`, outside any render pass. It compiles nothing, submits nothing and waits for nothing.
 * The command buffer is of the attached queue's family. It may be submitted again once it has finished.
 *
 * Barriers. The commands use the stages COMPUTE_SHADER and TRANSFER, and Pumice orders them among themselves. The
 * application orders them against all else: before them, the writes of the inputs and any earlier use of the outputs
 * and of the temporary memory, and after them, its reads of the outputs. Runs that may be in flight together each need
 * their own temporary memory. The bound compute pipeline and its push constants are changed.
 *
 * Overlap. A tensor takes up all from its binding to its last element. No output overlaps an input or another output,
 * and none of them the temporary memory, except that a KV cache with no strides and no offset in its layout may be
 * both the past and the present.
 *
 * Lifetime. The buffers and the recording must live until the command buffer has finished for the last time. */
PUMICE_API PumiceResult PumiceRecord(PumicePlan* plan, VkCommandBuffer commands, const PumiceBinding* inputs,
                                     size_t input_count, const PumiceBinding* outputs, size_t output_count,
                                     const PumiceBinding* temporary, PumiceRecording** recording);

/* Call it after the command buffer has finished. Unless it returns PUMICE_OK, the outputs are wrong:
 *
 *   PUMICE_INVALID_ARGUMENT  An index was out of range. The message names the node.
 *   PUMICE_OVERFLOW          With precision=fp16, a value did not fit. The inputs are as they were. Create the plan
 *                            again, with the same layouts, and repeat the run: it then keeps that value in fp32.
 */
PUMICE_API PumiceResult PumiceCheckRecording(const PumiceRecording* recording);
PUMICE_API void PumiceReleaseRecording(PumiceRecording* recording);

#ifdef __cplusplus
}
#endif

#endif
