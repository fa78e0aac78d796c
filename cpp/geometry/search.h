#pragma once

#include "geometry/forest.h"

namespace vicinal::geometry {

/// Finds the points near some queries. Each thread has its own.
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

  struct Query {
    const double* row = nullptr;
    int64_t cloud = 0;
    int32_t skipped = -1;  ///< a point that is not wanted
    /// Nothing beyond this is wanted either.
    Neighbor bound{};
    /// Nearest first, or if their number is unlimited, by place.
    std::vector<Neighbor> found;
  };

  /// Of the points within `radius`, it finds the nearest `most`.
  Search(const Forest& forest, double radius, int64_t most);

  /// How many queries are best answered in one call.
  int64_t group_size() const;
  void answer(std::span<Query> queries);

 private:
  /// A leaf that a query has yet to scan, and the best that it could hold.
  struct Postponed {
    int64_t leaf;
    Neighbor best;
    Query* query;
  };

  void visit(int64_t index, Neighbor best, Query& query);
  void scan(int64_t place, Query& query) const;
  void scan_postponed();
  void keep_nearest(Query& query) const;

  const Forest& forest_;
  double squared_radius_;
  int64_t most_;

  /// How many more points the current query scans as it comes to them.
  int64_t eager_points_ = 0;
  std::vector<Postponed> postponed_;
};

}  // namespace vicinal::geometry
