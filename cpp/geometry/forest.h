// A k-d tree for each cloud of a batch.
#pragma once

#include <span>
#include <vector>

#include "geometry/distances.h"

namespace vicinal::geometry {

/// Rows of finite coordinates, each in one of the clouds.
struct Points {
  const double* row(int64_t point) const { return coordinates.data() + point * dims; }
  int64_t size() const { return std::ssize(clouds); }

  std::span<const double> coordinates;
  std::span<const int64_t> clouds;
  int64_t dims = 0;
};

/// Nodes split their points at the median of their widest axis, so clusters and duplicates leave the trees
/// balanced. A point's *place* is its position in the order of the leaves.
class Forest {
 public:
  /// Fills up the last block of each cloud. Its distance from anything is NaN.
  static constexpr int32_t kPadding = -1;

  struct Node {
    bool is_leaf() const { return second == 0; }

    /// Of places. The first begins a block.
    int64_t begin = 0;
    int64_t end = 0;
    int64_t second = 0;  ///< that child's index; the first child is the next node
    int32_t lowest_id = 0;
  };
  /// Where each child's points lie along one axis.
  struct Extent {
    std::array<double, 2> low;
    std::array<double, 2> high;
  };

  Forest(const Points& points, int64_t num_clouds, int threads);

  int64_t dims() const { return dims_; }
  int64_t root_of(int64_t cloud) const { return roots_[cloud]; }
  const Node& node(int64_t index) const { return nodes_[index]; }
  std::span<const Extent> extents(int64_t index) const {
    return {extents_.data() + index * dims_, static_cast<size_t>(dims_)};
  }
  const double* block_at(int64_t place) const { return blocks_.data() + place * dims_; }
  /// By place.
  std::span<const int32_t> ids() const { return ids_; }

 private:
  class Builder;

  int64_t dims_;
  std::vector<int64_t> roots_;
  std::vector<Node> nodes_;
  std::vector<Extent> extents_;
  std::vector<double> blocks_;
  std::vector<int32_t> ids_;
};

}  // namespace vicinal::geometry
