#include "lower/topology.h"

#include "lower/loops.h"

namespace vicinal::lower {

using namespace ir;

namespace {

Expr entry(Op array, Map map, Expr at) {
  return cast(load(at.builder->add(array, {DType::I32}, {}, {}, map), at, {}, {}), DType::I64);
}

}  // namespace

Expr CsrTopology::edges_begin(Map map, Expr vertex) const { return entry(Op::Offsets, map, vertex); }
Expr CsrTopology::edges_end(Map map, Expr vertex) const { return entry(Op::Offsets, map, vertex + 1); }
Expr CsrTopology::neighbor(Map map, Expr position) const { return entry(Op::Neighbors, map, position); }
Expr CsrTopology::edge_id(Map map, Expr position) const { return entry(Op::EdgeIds, map, position); }
Expr CsrTopology::endpoint(Map map, Expr edge_id) const { return entry(Op::Endpoints, map, edge_id); }

}  // namespace vicinal::lower
