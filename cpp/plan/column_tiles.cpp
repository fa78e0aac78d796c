#include "plan/column_tiles.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"
#include "plan/cutter.h"
#include "support/integers.h"

namespace vicinal::plan {
namespace {

using namespace ir;

/// Each tile reads the graph again, and is code of its own.
constexpr int64_t kDefaultTiles = 4;
constexpr int64_t kMostTiles = 16;
constexpr int64_t kTileColumns = 32;

/// The length of the rows that `body` reduces, if no column of those reads another, and otherwise zero.
/// Longer rows may only be read in slices of that length, or be results that are joined from them.
int64_t independent_columns(const Function& body) {
  int64_t width = 0;
  for (const Node& node : body.nodes)
    width = std::max(width, is_reduction(node.op) ? node.type.elements() : 0);
  const auto is_row = [&](Value value) { return body[value].type.shape == Shape{width}; };
  const auto is_scalar = [&](Value value) { return body[value].type.elements() == 1; };
  const auto is_stored = [&](Value value) {
    return body[body[value].op == Op::Gather ? body[value].args[0] : value].op == Op::Input;
  };
  const auto keeps_columns = [&](Value value) {
    const Node& node = body[value];
    // Every tile would fetch an edge's own values again.
    if (is_shared_sum(node) || node.map == Map::Key ||
        (node.op == Op::Input && node.type.domain == Domain::Edge))
      return false;
    if (is_scalar(value)) return std::ranges::all_of(node.args, is_scalar);
    if (node.type.shape.size() != 1) return false;
    if (!is_row(value))
      return is_stored(value) || (node.op == Op::Concat && std::ranges::all_of(node.args, is_row));
    if (node.op == Op::Slice) return is_stored(node.args[0]);
    return is_elementwise(node.op) || is_reduction(node.op) || node.op == Op::Gather ||
           node.op == Op::Input || node.op == Op::Const || node.op == Op::Broadcast;
  };
  const auto is_tiled = [&](Value output) {
    return is_scalar(output) || is_row(output) || body[output].op == Op::Concat;
  };
  return std::ranges::all_of(body.values(), keeps_columns) && std::ranges::all_of(body.outputs, is_tiled)
             ? width
             : 0;
}

/// Builds a stage's body for `count` of its `width` columns, from `first` on.
class Tile {
 public:
  Tile(const Stage& stage, int64_t first, int64_t count, int64_t width)
      : stage_(stage), body_(stage.body), first_(first), count_(count), width_(width), rewriter_(body_) {}

  /// The tile's traversal, after the stages that pack what it gathers.
  Stages cut_from(Plan& plan) {
    for (const Value input : body_.inputs()) inputs_[input] = rewriter_.copy(input);
    for (const Value value : body_.values()) {
      if (is_scalar(value) || body_[value].type.shape[0] == width_)
        rewriter_.replace(value, [&](const Node&, const Exprs& args) { return narrowed(value, args); });
    }
    Exprs outputs;
    for (const Value output : body_.outputs) outputs.push_back(in_place(output));
    Cutter cutter(plan, stage_, builder().finish(outputs));
    Stages stages;
    for (const Value row : packed_) stages.push_back(cutter.cut_alone(row));
    stages.push_back(cutter.cut(stage_.walk, cutter.outputs()));
    return stages;
  }

 private:
  Builder& builder() { return rewriter_.builder(); }
  bool is_scalar(Value value) const { return body_[value].type.elements() == 1; }

  Expr narrowed(Value value, const Exprs& args) {
    const Node& node = body_[value];
    if (is_scalar(value)) return node.op == Op::Input ? inputs_[value] : builder().copy(node, args);
    if (node.op == Op::Slice) return stored_columns(node.args[0], node.ints[1] + first_);
    return node.op == Op::Input ? stored_columns(value, first_) : with_tile_shape(node, args);
  }

  Expr stored_columns(Value value, int64_t start) {
    const Node& node = body_[value];
    if (node.op == Op::Input) return slice(inputs_[value], 0, start, count_);
    return with_tile_shape(node, {stored_columns(node.args[0], start)});
  }

  Expr with_tile_shape(Node node, const Exprs& args) {
    if (node.op == Op::Gather && node.map == opposite(stage_.walk.map)) packed_.push_back(args[0].id);
    node.type.shape = {count_};
    return builder().copy(node, args);
  }

  /// A result at its full length.
  Expr in_place(Value output) {
    if (is_scalar(output)) return rewriter_[output];
    const Node& node = body_[output];
    const auto untouched = [&](int64_t columns) {
      return builder().add(Op::Untouched, node.type.with(Shape{columns}));
    };
    Exprs parts;
    for (const Value row : node.op == Op::Concat ? node.args : Values{output})
      parts.insert(parts.end(), {untouched(first_), rewriter_[row], untouched(width_ - first_ - count_)});
    return concat(parts, 0);
  }

  const Stage& stage_;
  const Function& body_;
  int64_t first_;
  int64_t count_;
  int64_t width_;
  Rewriter rewriter_;
  std::map<Value, Expr> inputs_;
  Values packed_;
};

Stages split_at_columns(Plan& plan, const Stage& stage, int64_t columns) {
  const int64_t width = independent_columns(stage.body);
  if (columns == 0) columns = divided_up(width, kDefaultTiles * kTileColumns) * kTileColumns;
  if (width <= columns || width > kMostTiles * columns) return {};
  Stages stages;
  const size_t buffers = plan.buffers.size();
  for (int64_t first = 0; first < width; first += columns) {
    // Whole tiles take turns in the same buffers, which so stay in the cache.
    if (first + columns <= width) plan.buffers.resize(buffers);
    std::ranges::move(Tile(stage, first, std::min(columns, width - first), width).cut_from(plan),
                      std::back_inserter(stages));
  }
  return stages;
}

}  // namespace

Plan pack_tiles(Plan plan, int64_t columns) {
  return split_traversals(std::move(plan), [&](Plan& whole, const Stage& stage) {
    return split_at_columns(whole, stage, columns);
  });
}

}  // namespace vicinal::plan
