#include "lower/access.h"

#include "ir/rewrite.h"
#include "lower/loops.h"
#include "passes/dead_code.h"
#include "passes/fold.h"

namespace vicinal::lower {
namespace {

using namespace ir;

Expr first_element(Expr array, Expr row) {
  return passes::folded(row * static_cast<double>(array.type().elements()));
}

void store_parts(Expr array, Expr element, Expr value, Layout layout) {
  // A GPU's lanes read back from a stash only what they wrote, so a row has to go in as it comes out.
  const bool splits = !array.is(Op::Stash);
  if (splits && value.is(Op::Reshape) && layout.is_dense(value.type().shape)) {
    store_parts(array, element, value.arg(0), {layout.offset, strides_of(value.arg(0).type().shape)});
  } else if (splits && value.is(Op::Concat)) {
    const int64_t axis = value->ints[0];
    for (const Expr part : value.args()) {
      store_parts(array, element, part, layout);
      layout.offset += part.type().shape[axis] * layout.strides[axis];
    }
  } else if (!value.is(Op::Untouched)) {
    store(array, element, value, layout);
  }
}

Expr view_of_load(const Node& view, Expr x) {
  if (!x.is(Op::Load) || !is_pure(x.builder->function(), x.node())) return {};
  const std::optional<Layout> layout = Layout::of(x.node()).through(view, x.type().shape);
  return layout ? load(x.arg(0), x.arg(1), view.type.shape, *layout) : Expr{};
}

/// A concatenation that is used for more than being stored is assembled in a local array.
Expr assemble(Builder& builder, const Node& node, const Exprs& args) {
  if (node.op != Op::Concat) return {};
  const Expr array = new_array(builder, Op::Local, node.type);
  const Layout layout = Layout::dense(node.type.shape);
  store_parts(array, index(builder, 0), builder.copy(node, args), layout);
  return load(array, index(builder, 0), node.type.shape, layout);
}

}  // namespace

Function lower_access(const Function& function, const Topology& topology) {
  const Function lowered = rewrite(function, [&](Builder&, const Node& node, const Exprs& args) -> Expr {
    switch (node.op) {
      case Op::Visited: return topology.visited(node.map, args[0]);
      case Op::EdgesOf: return topology.degree(node.map, args[0]);
      case Op::EdgesBegin: return topology.edges_begin(node.map, args[0]);
      case Op::EdgesEnd: return topology.edges_end(node.map, args[0]);
      case Op::Neighbor: return topology.neighbor(node.map, args[0]);
      case Op::EdgeId: return topology.edge_id(node.map, args[0]);
      case Op::Endpoint: return topology.endpoint(node.map, args[0]);
      case Op::Read:
        return load(args[0], first_element(args[0], args[1]), node.type.shape,
                    Layout::dense(node.type.shape));
      case Op::Write:
        store_parts(args[0], first_element(args[0], args[1]), args[2], Layout::dense(args[2].type().shape));
        return args[0];
      default: return is_view(node.op) ? view_of_load(node, args[0]) : Expr{};
    }
  });
  return passes::eliminate_dead_code(rewrite(passes::eliminate_dead_code(lowered), assemble));
}

}  // namespace vicinal::lower
