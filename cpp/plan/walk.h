// The order in which a stage visits points, and what that order puts within its reach.
#pragma once

#include "ir/function.h"

namespace vicinal::plan {

/// A loop over the points of `domain`. With a map it is a traversal: each point also sweeps those of `swept`
/// that the map sends to it. They are called its edges even along a key, where they may be vertices.
struct Walk {
  ir::Domain domain = ir::Domain::Vertex;
  ir::Map map = ir::Map::None;
  ir::Domain swept = ir::Domain::Edge;
  ir::Value key = ir::kNoValue;
  /// Such a stage is no loop over its points, but one `scatter` into them.
  bool scatters = false;

  bool is_traversal() const { return map != ir::Map::None; }
  bool at_edges(const ir::Node& node) const { return is_traversal() && node.type.domain == swept; }
  /// Products run on blocks of rows, which only the innermost domain has enough of.
  bool has_blocks_of(ir::Domain rows) const { return rows == (is_traversal() ? swept : domain); }

  /// Whether a gather, a product or a reduction goes between the point being visited and its edges.
  bool follows(const ir::Function& function, const ir::Node& node) const;
  /// Whether `node` reads its argument `index` out of order, so that an earlier stage must have stored it.
  bool reads_from_memory(const ir::Function& function, const ir::Node& node, size_t index) const;

  bool operator==(const Walk&) const = default;
};

/// Each chunk of a stage adds up its own share of such a node, which is known only once the stage has ended.
inline bool is_shared_sum(const ir::Node& node) { return is_reduction(node.op) && node.map == ir::Map::All; }

/// The traversal that a node along `Map::Key` follows.
Walk walk_by_key(const ir::Function& function, const ir::Node& node);

}  // namespace vicinal::plan
