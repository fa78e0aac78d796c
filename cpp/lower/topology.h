// How a kernel finds a vertex's edges. Lowering knows only this interface, not how a graph is stored.
#pragma once

#include "ir/builder.h"

namespace vicinal::lower {

/// Each method builds the loop IR for its answer, an i64. A traversal along `map` counts points, each of
/// which visits a vertex, and the edges of one point have consecutive positions.
class Topology {
 public:
  virtual ~Topology() = default;

  virtual ir::Expr visited(ir::Map map, ir::Expr point) const = 0;
  virtual ir::Expr degree(ir::Map map, ir::Expr vertex) const = 0;
  virtual ir::Expr edges_begin(ir::Map map, ir::Expr point) const = 0;
  virtual ir::Expr edges_end(ir::Map map, ir::Expr point) const = 0;
  /// The edge's other endpoint.
  virtual ir::Expr neighbor(ir::Map map, ir::Expr position) const = 0;
  /// The edge's row in the caller's tensors.
  virtual ir::Expr edge_id(ir::Map map, ir::Expr position) const = 0;
  /// Where `map` sends an edge, for stages that come by it some other way.
  virtual ir::Expr endpoint(ir::Map map, ir::Expr edge_id) const = 0;
};

/// Compressed sparse rows: by id, as `graph::Adjacency` holds them, or by visit, as `graph::Arrangement`
/// does.
class CsrTopology final : public Topology {
 public:
  explicit CsrTopology(bool is_arranged = false) : is_arranged_(is_arranged) {}

  ir::Expr visited(ir::Map map, ir::Expr point) const override;
  ir::Expr degree(ir::Map map, ir::Expr vertex) const override;
  ir::Expr edges_begin(ir::Map map, ir::Expr point) const override;
  ir::Expr edges_end(ir::Map map, ir::Expr point) const override;
  ir::Expr neighbor(ir::Map map, ir::Expr position) const override;
  ir::Expr edge_id(ir::Map map, ir::Expr position) const override;
  ir::Expr endpoint(ir::Map map, ir::Expr edge_id) const override;

 private:
  bool is_arranged_;
};

}  // namespace vicinal::lower
