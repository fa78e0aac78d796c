#include "lower/topology.h"

#include "lower/loops.h"

namespace vicinal::lower {

using namespace ir;

namespace {

Expr entry(Op array, Map map, Expr at, bool is_arranged = false) {
  return cast(load(at.builder->add(array, {DType::I32}, {}, is_arranged ? Ints{1} : Ints{}, map), at, {}, {}),
              DType::I64);
}

}  // namespace

Expr CsrTopology::visited(Map map, Expr point) const {
  return is_arranged_ ? entry(Op::Visits, map, point) : point;
}

Expr CsrTopology::degree(Map map, Expr vertex) const {
  const Expr end = entry(Op::Offsets, map, vertex + 1);
  return end - entry(Op::Offsets, map, vertex);
}

Expr CsrTopology::edges_begin(Map map, Expr point) const {
  return entry(Op::Offsets, map, point, is_arranged_);
}
Expr CsrTopology::edges_end(Map map, Expr point) const {
  return entry(Op::Offsets, map, point + 1, is_arranged_);
}
Expr CsrTopology::neighbor(Map map, Expr position) const {
  return entry(Op::Neighbors, map, position, is_arranged_);
}
Expr CsrTopology::edge_id(Map map, Expr position) const {
  return entry(Op::EdgeIds, map, position, is_arranged_);
}
Expr CsrTopology::endpoint(Map map, Expr edge_id) const { return entry(Op::Endpoints, map, edge_id); }

}  // namespace vicinal::lower
