#include "frontend/handles.h"

namespace vicinal::frontend {
namespace {

using Role = Handle::Role;

/// The domain that has a point for each thing the handle may stand for.
Domain domain_of(const Context& context, const Handle& handle) {
  if (handle.role == Role::Center) return Domain::Vertex;
  context.check_loop(handle.loop);
  if (handle.role == Role::Position) {
    refuse(
        "the position that `enumerate` gives an edge can only index a per-edge sequence; use the edge "
        "itself");
  }
  return handle.role == Role::Edge ? Domain::Edge : context.target_of(handle.map);
}

/// The handle's own row of `x`, which lives in the handle's domain.
Tensor seen_by(const Handle& handle, Expr x) {
  return {.expr = handle.role == Role::Endpoint ? gather(handle.map, x) : x,
          .loop = handle.loop,
          .storages = {kCallerStorage}};
}

Tensor counted(Tensor tensor) {
  tensor.counts = true;
  return tensor;
}

/// The map that joins a vertex to its in-edges or out-edges, as `name` begins.
Map side_of(const Context& context, const Handle& vertex, std::string_view name) {
  const Map map = name.starts_with("in_") ? Map::Dst : Map::Src;
  if (context.target_of(map) != domain_of(context, vertex)) {
    refuse("a {} of a bipartite graph has no `{}`; pass `graph.reverse()` to go the other way",
           map == Map::Dst ? "source" : "destination", name);
  }
  return map;
}

Value edges_of(Context& context, const Handle& vertex, std::string_view name) {
  if (vertex.role != Role::Center) {
    refuse(
        "only the kernel's own vertex has `{}`; compute the inner result in a vertex kernel of its own, "
        "and pass it in",
        name);
  }
  const Map map = side_of(context, vertex, name);
  const Time loop = context.tick();
  const Handle element = name.ends_with("_edges") ? Handle{Role::Edge, Map::None, loop}
                                                  : Handle{Role::Endpoint, opposite(map), loop};
  return context.make(Sequence{.map = map, .element = element, .loop = loop});
}

}  // namespace

std::optional<Value> handle_attribute(Context& context, const Handle& handle, std::string_view name) {
  if (name == "id") return id_of(context, handle);
  if (handle.role == Role::Edge) {
    if (name != "src" && name != "dst") return std::nullopt;
    return Handle{Role::Endpoint, name == "src" ? Map::Src : Map::Dst, handle.loop};
  }
  if (name == "in_degree" || name == "out_degree") {
    const Map map = side_of(context, handle, name);
    return counted(seen_by(handle, degree(context.builder, map, context.target_of(map))));
  }
  if (name == "in_neighbors" || name == "in_edges" || name == "out_neighbors" || name == "out_edges") {
    return edges_of(context, handle, name);
  }
  return std::nullopt;
}

std::string_view attributes_of(const Handle& handle) {
  if (handle.role == Role::Edge) return "src, dst and id";
  if (handle.role == Role::Center)
    return "in_neighbors, in_edges, out_neighbors, out_edges, in_degree, out_degree and id";
  return "in_degree, out_degree and id";
}

Tensor id_of(Context& context, const Handle& handle) {
  return counted(seen_by(handle, context.builder.add(Op::Id, {DType::I64, {}, domain_of(context, handle)})));
}

void check_has_rows(const Context& context, const HostTensor& tensor) {
  if (tensor.rank == 0)
    refuse("`{}` is 0-d, so it has no rows; use it without an index", context.host.path_of(tensor.object));
}

Tensor row_of(Context& context, const HostTensor& tensor, const Handle& handle) {
  check_has_rows(context, tensor);
  const Type type{tensor.dtype, tensor.row, domain_of(context, handle)};
  return seen_by(handle, context.input(Input::Kind::Value, tensor.object, type));
}

}  // namespace vicinal::frontend
