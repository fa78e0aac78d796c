// What the passes over the loop IR share: the target's registers, and shorthand for building loops.
#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"
#include "lower/signature.h"

namespace vicinal::lower {

/// The vector registers that a kernel is shaped for.
struct Registers {
  int64_t bytes = 32;
  int64_t count = 16;
  /// The width of the kernel's widest floats. Sums within a row are ordered by lane, so every stage of a
  /// kernel must agree on this, forward and backward.
  int64_t element_bytes = 4;

  int64_t lanes() const { return bytes / element_bytes; }
  /// What long-lived values may occupy, leaving the rest for the work on them.
  int64_t budget_bytes() const { return bytes * count / 2; }
};

inline const ir::Type kIndex{ir::DType::I64};

inline bool is_array(ir::Op op) { return op == ir::Op::Input || has(op, ir::kMemory); }

inline ir::Expr index(ir::Builder& builder, int64_t number) { return builder.integer(kIndex, number); }
inline ir::Expr parameter(ir::Builder& builder, Parameter which) {
  return builder.add(ir::Op::Param, kIndex, {}, {static_cast<int64_t>(which)});
}

/// A `local`, `stash` or `exchange` that is distinct from every other.
ir::Expr new_array(ir::Builder& builder, ir::Op kind, const ir::Type& row);

inline ir::Expr read(ir::Expr array, ir::Expr row) {
  return array.builder->add(ir::Op::Read, array.type(), {array, row});
}
inline void write(ir::Expr array, ir::Expr row, ir::Expr value) {
  array.builder->add(ir::Op::Write, {}, {array, row, value});
}

/// Where a tile's elements lie, relative to some element of an array.
struct Layout {
  int64_t offset = 0;
  ir::Ints strides;

  static Layout dense(const ir::Shape& shape) { return {0, ir::strides_of(shape)}; }
  /// That of a `load` or a `store`.
  static Layout of(const ir::Node& access) {
    return {access.ints[0], {access.ints.begin() + 1, access.ints.end()}};
  }
  bool is_dense(const ir::Shape& shape) const;
  /// The layout of `view`, if this is its argument's and the view moves no element.
  std::optional<Layout> through(const ir::Node& view, const ir::Shape& from) const;
};

ir::Expr load(ir::Expr array, ir::Expr element, const ir::Shape& shape, const Layout& layout);
void store(ir::Expr array, ir::Expr element, ir::Expr value, const Layout& layout);

void for_range(ir::Expr begin, ir::Expr end, ir::Expr step, const std::function<void(ir::Expr)>& body);
void when(ir::Expr condition, const std::function<void()>& body);

/// Whether an index is known to be a multiple of `count`.
bool is_multiple(const ir::Function& function, ir::Value index, int64_t count);

/// The `end` of the region that `opener` opens.
ir::Value end_of(const ir::Function& function, ir::Value opener);

}  // namespace vicinal::lower
