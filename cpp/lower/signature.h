// What a lowered kernel expects from whoever launches it. Emitters and the runtime both read it from the IR.
#pragma once

#include <algorithm>
#include <vector>

#include "ir/function.h"

namespace vicinal::lower {

/// A kernel runs on the points from `Begin` to `End`. A vertex with very many edges is run by a team of
/// threads at once, each taking the fraction of its edges from `ShareBegin` to `ShareEnd`.
/// The length of each table follows these.
enum class Parameter : uint8_t {
  Begin,
  End,
  ShareBegin,
  ShareEnd,
  Member,
  Members,
  /// How often the stage has been launched already: for earlier parts of its edges, or on a GPU for its hubs.
  Phase,
  // On a GPU, where each group of threads finds its own points, teams and shares from these.
  FirstShare,
  Shares,
  Groups,
  Group,
  Thread,
  Count,
};
/// Shares are fixed-point fractions with this many bits.
inline constexpr int kShareBits = 16;

struct Signature {
  /// The arrays that are passed in, in order. A pointer to the scratch memory follows them.
  std::vector<ir::Node> arrays;
  int64_t scratch_bytes = 0;
};

inline bool is_passed_in(ir::Op op) {
  return op == ir::Op::Input || (has(op, ir::kMemory) && op != ir::Op::Local && op != ir::Op::Scratch);
}

inline Signature signature_of(const ir::Function& kernel) {
  Signature signature;
  for (const ir::Node& node : kernel.nodes) {
    if (is_passed_in(node.op)) signature.arrays.push_back(node);
    if (node.op == ir::Op::Scratch)
      signature.scratch_bytes = std::max(signature.scratch_bytes, node.ints[0] + node.type.row_bytes());
  }
  return signature;
}

}  // namespace vicinal::lower
