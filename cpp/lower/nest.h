// A loop nest over the elements of a tile, one vector at a time.
#pragma once

#include <functional>
#include <vector>

#include "lower/loops.h"

namespace vicinal::lower {

/// Where a tile's elements are. Without an array, each element is its own position, as for `iota`.
struct Place {
  ir::Expr array;
  ir::Expr element;
  Layout layout;
};

/// One vector's worth of a nest's iterations.
struct Lanes {
  /// For each axis, the part of the index that is known only at run time, if any, and the constant part.
  ir::Exprs variable;
  ir::Ints constant;
  int64_t count = 1;
  /// Which vector this is along the innermost axis, modulo `Nest::kUnroll`.
  int64_t ordinal = 0;

  ir::Type type(ir::DType dtype) const { return {dtype, count == 1 ? ir::Shape{} : ir::Shape{count}}; }
  /// The same iterations, as the first element that they touch in `place`.
  Place within(const Place& place) const;
  ir::Expr load(const Place& place, ir::DType dtype) const;
  void store(const Place& place, ir::Expr vector) const;
  ir::Expr splat(ir::Expr scalar) const;
};

class Nest {
 public:
  static constexpr int64_t kUnroll = 4;
  using Visit = std::function<void(const Lanes&)>;
  /// Up to `kUnroll` neighbouring vectors.
  using VisitBatch = std::function<void(const std::vector<Lanes>&)>;

  /// `shape` has no axis of length one. `cost` is the instructions for one vector, and decides the unrolling.
  Nest(ir::Builder& builder, const Registers& registers, ir::Shape shape, int64_t cost);

  /// Neighbouring axes run as one loop, unless some declared access is not contiguous across them.
  void declare(const ir::Ints& strides);

  /// `before_row` and `after_row` surround each run along the innermost axis.
  void run_batches(const VisitBatch& visit, const Visit& before_row = {}, const Visit& after_row = {}) const;
  void run(const Visit& visit) const;

 private:
  struct Loop {
    size_t axis;
    int64_t length;
  };

  bool unrolls(int64_t vectors) const;
  void run_outer(const std::vector<Loop>& loops, size_t depth, Lanes at, const Visit& row) const;
  void run_row(const Loop& loop, Lanes at, const VisitBatch& visit) const;

  ir::Builder& builder_;
  Registers registers_;
  ir::Shape shape_;
  int64_t cost_;
  /// Whether each axis can merge with the next.
  std::vector<bool> merges_;
};

}  // namespace vicinal::lower
