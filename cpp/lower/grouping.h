// Analysis for vectorising: which operations on tiles share a loop nest, and which results need memory.
//
// Straight-line code is cut into segments. Within one, each operation runs as late as its users allow, in the
// nest of those that read it element for element. Views and loads of inputs are never run: their users read
// through them.
#pragma once

#include <vector>

#include "lower/loops.h"

namespace vicinal::lower {

enum class Role : uint8_t {
  Direct,   ///< control, an array, a prefetch, or a scalar made from such: copied as it is
  Virtual,  ///< a view, a constant, an `iota` or a load of an input
  Step,     ///< runs in a nest
};

/// The elements of `base`, rearranged.
struct Reference {
  ir::Value base = ir::kNoValue;
  Layout layout{};
};

struct TileUse {
  Role role = Role::Direct;
  Reference reference{};
  /// For a step: the shape it iterates over, and its nest.
  ir::Shape shape{};
  size_t segment = 0;
  /// Nests run from the highest level down to zero.
  int level = 0;
  /// Whether something outside its nest reads it, and whether one reads single elements to fill vectors.
  bool escapes = false;
  bool is_splatted = false;
};

/// `shape`, or strides for it, without the axes of length one.
ir::Ints squeezed(const ir::Ints& per_axis, const ir::Shape& shape);

/// The arguments of a step that hold data, as opposed to an address.
ir::Values operands_of(const ir::Node& node);

class Grouping {
 public:
  explicit Grouping(const ir::Function& function);

  const TileUse& operator[](ir::Value value) const { return uses_[value]; }
  /// Whether `step` finds its `operand` in a register of its own nest.
  bool is_in_register(ir::Value step, ir::Value operand) const;

 private:
  void classify(ir::Value value);
  void cut_segments();
  void assign_levels();
  bool is_aligned(ir::Value step, ir::Value operand) const;

  const ir::Function& function_;
  std::vector<TileUse> uses_;
};

}  // namespace vicinal::lower
