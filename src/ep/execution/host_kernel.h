// Runs one node on the GPU, with its inputs and outputs in host memory.
//
// ORT keeps a partition's tensors on the device. Only a kernel from a registry can ask for the host, so a node whose
// tensors must be there is claimed by itself. claim.h says when that is.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ep/ort.h"
#include "ep/session_state.h"
#include "ops/model.h"

namespace pumice::ep {

// For each of Pumice's operators. `create` gets the Host as its state, and should call HostKernels::create.
void register_host_kernels(OrtKernelRegistry* registry, OrtKernelCreateFunc create);

// One session's. ORT shows a node only while it partitions, and makes the kernel later.
class HostKernels {
 public:
  // Remembers a node that Pumice supports. False if it cannot be such a kernel.
  bool add(const OrtNode* node, bool is_in_body);

  OrtKernelImpl* create(SessionState& state, const OrtKernelInfo* info) const;

 private:
  struct Entry {
    ops::Node node;
    bool is_in_body = false;
  };

  // By operator, name and outputs.
  std::map<std::vector<std::string>, Entry> entries_;
};

}  // namespace pumice::ep
