// Iteration. A loop over a vertex's edges is traced once, for a symbolic edge; any other loop is unrolled.
#pragma once

#include <functional>

#include "frontend/context.h"

namespace vicinal::frontend {

/// While it lives, the context stands at one edge of a sequence.
class EdgeLoop {
 public:
  EdgeLoop(Context& context, const Sequence& sequence);
  EdgeLoop(const EdgeLoop&) = delete;
  EdgeLoop& operator=(const EdgeLoop&) = delete;
  ~EdgeLoop();

  const Value& element() const { return sequence_.element; }
  /// Leaves out the edges where `condition` is false.
  void filter(Expr condition);
  /// A sequence with this element at each remaining edge.
  const Sequence* yield(Value element) const;

 private:
  Context& context_;
  Sequence sequence_;
  Loop outer_loop_;
  Expr outer_path_;
};

/// The element of `sequence`, as seen from the loop `loop` over the same edges.
Value element_in(Context& context, const Sequence& sequence, Time loop);
/// A sequence of tuples.
const Sequence* zip(Context& context, const std::vector<const Sequence*>& sequences);
/// How many elements each vertex has, as i64.
Expr count(Context& context, const Sequence& sequence);
/// Combines the kept elements of `x`, a value for each edge, at each vertex.
Expr reduce_kept(Context& context, Op op, const Sequence& sequence, Expr x);

Value lazily(Context& context, std::function<Value()> produce);
/// Consumes an iterable. The result is a per-edge sequence or a tuple.
Value iterate(Context& context, const Value& iterable);
/// The items of an iterable whose length is known when compiling.
Values items_of(Context& context, const Value& iterable);
/// Appends to a list.
void extend(Context& context, Collection& list, const Values& items);

}  // namespace vicinal::frontend
