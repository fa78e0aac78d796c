#include "lower/tile.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/rewrite.h"
#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

/// A loop whose values are all either `width` columns or a single element.
struct ColumnLoop {
  Value begin;
  Value end;
  int64_t width = 0;
  int64_t tile = 0;
  std::set<Value> states{};
};

/// Scalar work is repeated for each tile, so there must be little of it.
constexpr int kMostRepeatedCost = 24;

class Tiler {
 public:
  Tiler(const Function& function, const Registers& registers, int64_t columns)
      : function_(function), registers_(registers), columns_(columns), rewriter_(function) {}

  Function run() {
    std::vector<Op> open;
    for (Value value = 0; value < function_.size(); ++value) {
      const Op op = function_[value].op;
      const bool is_seldom = std::ranges::count(open, Op::If) > 0;
      if (const auto loop = op == Op::For && !is_seldom ? analyse(value) : std::nullopt) {
        tile(*loop);
        value = loop->end;
        continue;
      }
      if (has(op, kOpens)) open.push_back(op);
      if (op == Op::End) open.pop_back();
      rewriter_.copy(value);
    }
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }
  int64_t elements(Value value) const { return function_[value].type.elements(); }

  static bool is_splat(const Node& load) {
    return std::ranges::all_of(Layout::of(load).strides, [](int64_t stride) { return stride == 0; });
  }

  bool is_columnwise(const Node& node, int64_t width) const {
    const int64_t size = node.op == Op::Store ? elements(node.args[2]) : node.type.elements();
    switch (node.op) {
      case Op::Address:
      case Op::Prefetch: return true;
      case Op::Const: return size == 1;
      case Op::Load:
        return is_splat(node) || size == 1 || (size == width && Layout::of(node).is_dense(node.type.shape));
      case Op::Store: return size == width && Layout::of(node).is_dense(function_[node.args[2]].type.shape);
      case Op::Broadcast: return size == width && elements(node.args[0]) == 1;
      default: return (is_elementwise(node.op) || node.op == Op::Reshape) && (size == width || size == 1);
    }
  }

  std::optional<ColumnLoop> analyse(Value begin) const {
    ColumnLoop loop{begin, end_of(function_, begin)};
    const auto body = std::views::iota(begin + 1, loop.end);
    int64_t column_bytes = 0;
    int repeated_cost = 0;
    for (const Value value : body) {
      const Node& node = function_[value];
      if (is_float(node.type.dtype) && elements(value) == 1) repeated_cost += info(node.op).cost;
      if (node.op != Op::Store || function_[node.args[0]].op != Op::Local ||
          !loop.states.insert(node.args[0]).second)
        continue;
      loop.width = std::max(loop.width, elements(node.args[0]));
      column_bytes += bytes_of(function_[node.args[0]].type.dtype);
    }
    const bool pays =
        loop.width * column_bytes > registers_.budget_bytes() && repeated_cost <= kMostRepeatedCost;
    if (columns_ > 0 ? loop.width <= columns_ : !pays) return std::nullopt;
    const auto fits = [&](Value value) { return is_columnwise(function_[value], loop.width); };
    const auto is_wide = [&](Value state) { return elements(state) == loop.width; };
    if (!std::ranges::all_of(body, fits) || !std::ranges::all_of(loop.states, is_wide)) return std::nullopt;
    // Whole cache lines, or each would be fetched for several tiles.
    const int64_t line = passes::kCacheLineBytes / registers_.element_bytes;
    loop.tile = columns_ > 0 ? columns_
                             : std::max<int64_t>(registers_.budget_bytes() / column_bytes / line, 1) * line;
    return loop.tile < loop.width ? std::optional(loop) : std::nullopt;
  }

  void tile(const ColumnLoop& loop) {
    outer_rows_.clear();
    for (Value value = loop.begin + 1; value < loop.end; ++value) {
      for (const Value arg : function_[value].args) {
        if (arg < loop.begin) put_in_memory(arg);
      }
    }
    const int64_t whole = loop.width / loop.tile * loop.tile;
    for_range(index(builder(), 0), index(builder(), whole), index(builder(), loop.tile),
              [&](Expr column) { run_tile(loop, column, loop.tile); });
    if (whole < loop.width) run_tile(loop, index(builder(), whole), loop.width - whole);
  }

  /// A tile of a row from outside the loop has to be loaded from somewhere.
  void put_in_memory(Value value) {
    const Node& node = function_[value];
    if (is_array(node.op) || elements(value) == 1 || outer_rows_.contains(value)) return;
    Expr row = rewriter_[value];
    const bool is_loadable = node.op == Op::Load && is_pure(function_, node) &&
                             (is_splat(node) || Layout::of(node).is_dense(node.type.shape));
    if (!is_loadable && node.op != Op::Const) {
      const Expr array = new_array(builder(), Op::Local, node.type);
      store(array, index(builder(), 0), row, Layout::dense(node.type.shape));
      row = load(array, index(builder(), 0), node.type.shape, Layout::dense(node.type.shape));
    }
    outer_rows_[value] = row;
  }

  /// `node`, which is as wide as the loop, for `width` columns from `column` on.
  Expr narrowed(const Node& node, const Exprs& args, Expr column, int64_t width) {
    switch (node.op) {
      case Op::Load:
        if (is_splat(node)) return load(args[0], args[1], {width}, {node.ints[0], {0}});
        return load(args[0], args[1] + column, {width}, {node.ints[0], {1}});
      case Op::Broadcast: return broadcast(reshape(args[0], {}), {width});
      case Op::Reshape: return args[0];
      default: {
        Node tile = node;
        tile.type.shape = {width};
        return builder().copy(tile, args);
      }
    }
  }

  void run_tile(const ColumnLoop& loop, Expr column, int64_t width) {
    const Expr zero = index(builder(), 0);
    const Layout dense = Layout::dense({width});
    std::map<Value, Expr> tiles;
    for (const auto& [value, row] : outer_rows_)
      tiles[value] = narrowed(row.node(), row.args(), column, width);
    for (const Value state : loop.states) {
      tiles[state] = new_array(builder(), Op::Local, function_[state].type.with(Shape{width}));
      store(tiles[state], zero, load(rewriter_[state], column, {width}, dense), dense);
    }
    for (Value value = loop.begin; value <= loop.end; ++value) {
      rewriter_.replace(value, [&](const Node& node, Exprs args) {
        for (size_t arg = 0; arg < args.size(); ++arg) {
          if (tiles.contains(node.args[arg])) args[arg] = tiles[node.args[arg]];
        }
        const bool is_held = !node.args.empty() && loop.states.contains(node.args[0]);
        if (is_held && node.op == Op::Load) return load(args[0], zero, {width}, dense);
        if (node.op == Op::Store) {
          store(args[0], is_held ? zero : args[1] + column, args[2], {node.ints[0], {1}});
          return Expr{};
        }
        if (node.op == Op::Prefetch && node.ints[1] == loop.width) {
          return builder().add(Op::Prefetch, {}, {args[0], args[1] + column}, {node.ints[0], width});
        }
        return node.type.elements() == 1 ? builder().copy(node, args) : narrowed(node, args, column, width);
      });
    }
    for (const Value state : loop.states)
      store(rewriter_[state], column, load(tiles[state], zero, {width}, dense), dense);
  }

  const Function& function_;
  Registers registers_;
  int64_t columns_;
  Rewriter rewriter_;
  std::map<Value, Expr> outer_rows_;
};

}  // namespace

Function tile_features(const Function& function, const Registers& registers, int64_t columns) {
  return Tiler(function, registers, columns).run();
}

}  // namespace vicinal::lower
