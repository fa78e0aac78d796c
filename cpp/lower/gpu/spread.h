// How a tile's elements lie across the lanes of a group of threads.
//
// In row-major order they form vectors, which go to consecutive lanes, in as many chunks as that takes. A
// tile with fewer vectors than there are lanes gives each to several neighbours. So in a group of 32, lanes
// 4h to 4h + 3 hold head h of a row [8, 16], and each of them holds element h of a row [8].
#pragma once

#include "lower/loops.h"

namespace vicinal::lower::gpu {

inline constexpr int64_t kWarpLanes = 32;
inline constexpr int64_t kVectorBytes = 16;

/// Both are powers of two.
struct Group {
  int64_t lanes = 1;
  /// The most elements that a lane holds side by side.
  int64_t vector = 1;

  /// The lanes that it takes to hold `elements` in one chunk.
  int64_t lanes_for(int64_t elements) const;
};

struct Spread {
  Spread(int64_t elements, const Group& group);

  int64_t vectors() const { return elements / vector; }
  /// Elements in each lane.
  int64_t slots() const { return chunks * vector; }
  /// Which element a lane has in a slot. It is past the end where the lane has none.
  int64_t element_at(int64_t lane, int64_t slot) const {
    return (slot / vector * width + lane / copies) * vector + slot % vector;
  }
  int64_t slot_of(int64_t element) const { return element / vector / width * vector + element % vector; }

  int64_t elements;
  /// Divides `elements`.
  int64_t vector;
  /// The vectors in one chunk, and the lanes that hold each.
  int64_t width;
  int64_t copies;
  int64_t chunks;
};

/// The part of a tile that the lanes work on at one time.
class Chunk {
 public:
  /// `lane` and `number` are i32, and `number` is a constant unless the chunks run in a loop.
  Chunk(const Spread& spread, ir::Expr lane, ir::Expr number);

  const Spread& spread() const { return spread_; }
  int64_t first_slot() const { return number_->ints.at(0) * spread_.vector; }
  /// Whether this lane has a vector, or nothing if every lane does. The others repeat the last one's place.
  ir::Expr has_vector() const;
  /// Whether it is also the first lane to have that vector.
  ir::Expr owns_vector() const;

  /// An i32 that depends on the lane, plus a constant.
  struct Offset {
    ir::Expr variable;
    int64_t constant;
  };
  /// Where `layout` puts each element of this lane's vector.
  std::vector<Offset> offsets(const ir::Shape& shape, const Layout& layout) const;
  /// Whether those are consecutive and start at a multiple of their number.
  bool is_aligned(const ir::Shape& shape, const Layout& layout) const;

 private:
  ir::Expr position() const;
  bool is_full() const;

  Spread spread_;
  ir::Expr lane_;
  ir::Expr number_;
};

/// Where `layout` puts the element that is at `position` in row-major order.
int64_t offset_of(int64_t position, const ir::Shape& shape, const Layout& layout);

}  // namespace vicinal::lower::gpu
