// What a launch asks of the program that owns the device's memory and the graph on it.
#pragma once

#include "cuda/device.h"
#include "ir/type.h"

namespace vicinal::cuda {

/// A stage with matrix products runs on about this many rows at a time, which bounds its blocks.
inline constexpr int64_t kChunkRows = 1 << 18;

/// Where a chunk begins: at which point, position of an edge, and row of the shares.
struct Cut {
  int64_t point = 0;
  int64_t position = 0;
  int64_t share = 0;
};

/// Device addresses of the arrays that the loop IR knows by these names.
struct Adjacency {
  Word offsets = 0;
  Word neighbors = 0;
  Word edge_ids = 0;
  Word shares = 0;
  /// From zero to the end. Along a key there are only those two.
  std::vector<Cut> cuts{};
};

/// Nothing here waits for the device, except to sort a graph for the first time.
class Host {
 public:
  virtual ~Host() = default;

  virtual Stream stream() = 0;
  virtual Word endpoints(ir::Map map) = 0;
  virtual Adjacency grouped_by(ir::Map map) = 0;

  // These last until `end_stage`, after which only launches already on the stream may use them.
  /// Aligned to at least 16 bytes, with any contents.
  virtual Word allocate(int64_t bytes) = 0;
  virtual Adjacency grouped_by_key(size_t buffer, int64_t rows) = 0;
  virtual void end_stage() = 0;
};

}  // namespace vicinal::cuda
