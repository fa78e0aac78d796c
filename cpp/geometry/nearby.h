#pragma once

#include <memory>
#include <optional>

#include "geometry/search.h"
#include "graph/graph.h"
#include "runtime/interruption.h"

namespace vicinal::geometry {

/// Which points of its cloud a destination gets edges from: the nearest `most` of those within `radius`.
struct Reach {
  double radius = 0;
  int64_t most = Search::kUnlimited;
  /// Whether each point is its own first neighbour, where the points are the destinations.
  bool has_loops = false;
};

/// The edges from `points` to the `queries`, or without any to the points themselves, grouped by destination.
std::shared_ptr<graph::Graph> join_nearby(const Points& points, const std::optional<Points>& queries,
                                          int64_t num_clouds, const Reach& reach, int threads,
                                          runtime::Interruption::Check check);

}  // namespace vicinal::geometry
