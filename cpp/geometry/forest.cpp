#include "geometry/forest.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "support/integers.h"
#include "support/threads.h"

namespace vicinal::geometry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Fewer points are not worth handing to another thread.
constexpr int64_t kTaskPoints = 1024;

/// The more axes, the less a box rules out, and the more points a leaf needs to repay testing it.
int64_t leaf_points_for(int64_t dims) { return kBlockPoints * std::clamp<int64_t>(dims / 2 + 1, 2, 8); }

}  // namespace

/// Allocates nothing, since no exception may leave a task.
class Forest::Builder {
 public:
  Builder(Forest& forest, const Points& points)
      : forest_(forest),
        points_(points),
        leaf_points_(leaf_points_for(points.dims)),
        keyed_(forest.ids_.size()) {}

  /// The node has its places. It writes its extents as child number `side` of `parent`.
  void build(int64_t index, int64_t parent, int side) {
    Node& node = forest_.nodes_[index];
    const std::span ids(forest_.ids_.data() + node.begin, node.end - node.begin);
    node.lowest_id = ids.empty() ? 0 : std::ranges::min(ids);
    const int64_t axis = measure(ids, parent, side);
    const int64_t leaves = divided_up(std::ssize(ids), leaf_points_);
    if (leaves <= 1) {
      fill_blocks(node);
      return;
    }
    const int64_t first_points = leaves / 2 * leaf_points_;
    const std::span keyed(keyed_.data() + node.begin, ids.size());
    // Ids break ties, so that a search among duplicates can tell where the lowest are.
    std::ranges::transform(ids, keyed.begin(),
                           [&](int32_t id) { return std::pair(points_.row(id)[axis], id); });
    std::ranges::nth_element(keyed, keyed.begin() + first_points);
    std::ranges::transform(keyed, ids.begin(), &std::pair<double, int32_t>::second);
    node.second = index + 2 * (leaves / 2);
    forest_.nodes_[index + 1] = {node.begin, node.begin + first_points};
    forest_.nodes_[node.second] = {node.begin + first_points, node.end};
#pragma omp task if (first_points >= kTaskPoints)
    build(index + 1, index, 0);
    build(node.second, index, 1);
  }

 private:
  /// Returns the widest axis.
  int64_t measure(std::span<const int32_t> ids, int64_t parent, int side) {
    int64_t widest = 0;
    double most = 0;
    for (int64_t axis = 0; axis < points_.dims; ++axis) {
      double low = kInfinity;
      double high = -kInfinity;
      for (const int32_t id : ids) {
        low = std::min(low, points_.row(id)[axis]);
        high = std::max(high, points_.row(id)[axis]);
      }
      if (high - low > most) std::tie(widest, most) = std::pair(axis, high - low);
      if (parent < 0) continue;
      Extent& extent = forest_.extents_[parent * points_.dims + axis];
      extent.low[side] = low;
      extent.high[side] = high;
    }
    return widest;
  }

  void fill_blocks(const Node& leaf) {
    for (int64_t place = leaf.begin; place < leaf.end; ++place) {
      const int64_t lane = place % kBlockPoints;
      double* const column = forest_.blocks_.data() + (place - lane) * points_.dims + lane;
      for (int64_t axis = 0; axis < points_.dims; ++axis)
        column[axis * kBlockPoints] = points_.row(forest_.ids_[place])[axis];
    }
  }

  Forest& forest_;
  const Points& points_;
  int64_t leaf_points_;
  std::vector<std::pair<double, int32_t>> keyed_;
};

Forest::Forest(const Points& points, int64_t num_clouds, int threads) : dims_(points.dims) {
  std::vector<int64_t> sizes(num_clouds);
  for (const int64_t cloud : points.clouds) ++sizes[cloud];
  int64_t places = 0;
  for (const int64_t size : sizes) {
    roots_.push_back(std::ssize(nodes_));
    nodes_.push_back({places, places});
    // A binary tree has two nodes for each leaf but its first.
    nodes_.resize(nodes_.size() + 2 * std::max<int64_t>(divided_up(size, leaf_points_for(dims_)) - 1, 0));
    places += divided_up(size, kBlockPoints) * kBlockPoints;
  }
  ids_.resize(places, kPadding);
  for (int32_t id = 0; id < points.size(); ++id) ids_[nodes_[roots_[points.clouds[id]]].end++] = id;
  extents_.resize(nodes_.size() * dims_);
  blocks_.resize(places * dims_, std::numeric_limits<double>::quiet_NaN());

  Builder builder(*this, points);
#pragma omp parallel for schedule(guided) \
    num_threads(usable_threads(points.size() > kTaskPoints ? threads : 1))
  for (const int64_t root : roots_) builder.build(root, -1, 0);
}

}  // namespace vicinal::geometry
