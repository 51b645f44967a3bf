// The recurrence of linear attention. Each head has a state matrix, `memory`. A token decays the state (the gated
// rules), adds the outer product of its key and its value, and reads the state with its query. The delta rules first
// subtract from the value what the state recalls for that key.
// Yang, Kautz and Hatamizadeh, "Gated Delta Networks", arXiv:2412.06464.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

struct Recurrence {
  // Heads, as heads.h defines them. There is a state for each head of the values. Consecutive states may share a key,
  // and either they share a query or consecutive queries share them.
  Value query;
  Value key;
  Value value;
  Formula past;                // Over [batch, state, key channel, value channel].
  Formula log_decay;           // Over [batch, state, token, key channel]. Null without a gate.
  bool decays_by_head = true;  // The decay does not depend on the key channel.
  Formula beta;                // Over [batch, state, token]. Null without the delta rule.
  int64_t history = 0;         // How many of the last states to keep.
};

struct Recurred {
  Value output;  // Heads.
  Value memory;
  Value history;  // With one more axis in front. Only if it was asked for.
};

// Reads the attribute `scale`.
Recurred recur(Call& op, const Recurrence& r);

}  // namespace pumice::ops
