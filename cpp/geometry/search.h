#pragma once

#include "geometry/forest.h"

namespace vicinal::geometry {

/// Finds the points near one query after another. Each thread has its own.
class Search {
 public:
  /// Ordered by distance, and equally distant ones by id.
  struct Neighbor {
    double squared;
    int32_t id;
    bool operator<(const Neighbor& other) const {
      return squared < other.squared || (squared == other.squared && id < other.id);
    }
  };
  static constexpr int64_t kUnlimited = INT64_MAX;

  /// Of the points within `radius`, it finds the nearest `most`.
  Search(const Forest& forest, double radius, int64_t most);

  /// Nearest first, or if their number is unlimited, by place. The point `skipped` is not among them.
  std::span<const Neighbor> around(const double* query, int64_t cloud, int32_t skipped);

 private:
  void visit(int64_t index);
  void scan(const Forest::Node& leaf);
  void keep_nearest();

  const Forest& forest_;
  double squared_radius_;
  int64_t most_;

  const double* query_ = nullptr;
  int32_t skipped_ = 0;
  /// Nothing beyond this is wanted.
  Neighbor bound_{};
  std::vector<Neighbor> found_;
};

}  // namespace vicinal::geometry
