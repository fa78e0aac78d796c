#include "lower/build_loops.h"

#include <algorithm>

#include "lower/loops.h"
#include "lower/point_loop.h"

namespace vicinal::lower {
namespace {

using namespace ir;
using plan::is_shared_sum;

/// Scalars are taken from blocks this many at a time. The last few may lie beyond the rows in use.
constexpr int64_t kScalarsAtOnce = 16;

class RoundBuilder {
 public:
  explicit RoundBuilder(const plan::Stage& stage) : stage_(stage), body_(stage.body) {}

  Function run(const std::vector<Round>& rounds) {
    for (const Value input : body_.inputs())
      sources_.emplace(input, builder_.add(Op::Input, tile_of(input), {}, body_[input].ints));
    for (const Round& round : rounds) {
      Ports sinks;
      for (const size_t slot : round.outputs) sinks.emplace(body_.outputs[slot], output_array(slot));
      for (const Value value : round.kept) sinks.emplace(value, block_of(value));
      if (!sinks.empty()) build_point_loop(builder_, stage_, sources_, sinks);
      for (const Value value : round.kept) {
        if (!sources_.contains(value)) sources_.emplace(value, blocks_.at(value));
      }
      if (!round.scalars.empty()) compute_scalars(round.scalars);
      for (const Value value : round.products) multiply(value);
    }
    return builder_.finish();
  }

 private:
  Type tile_of(Value value) const { return body_[value].type.with(Domain::Shared); }

  Expr output_array(size_t slot) {
    const Value value = body_.outputs[slot];
    const Ints ints{static_cast<int64_t>(slot)};
    if (is_shared_sum(body_[value]))
      return builder_.add(Op::Partial, tile_of(value).with(DType::F64), {}, ints);
    return builder_.add(Op::Output, tile_of(value), {}, ints);
  }

  Expr block_of(Value value) {
    const Map map = stage_.walk.at_edges(body_[value]) ? stage_.walk.map : Map::None;
    return blocks_[value] = builder_.add(Op::Block, tile_of(value), {}, {value}, map);
  }

  Expr rows_in_block() {
    const Expr begin = parameter(builder_, Parameter::Begin);
    const Expr end = parameter(builder_, Parameter::End);
    if (!stage_.walk.is_traversal()) return end - begin;
    const Expr first = builder_.add(Op::EdgesBegin, kIndex, {begin}, {}, stage_.walk.map);
    return builder_.add(Op::EdgesEnd, kIndex, {end - 1}, {}, stage_.walk.map) - first;
  }

  /// One scalar from each of several rows makes a tile, which fills vectors as a row would.
  void compute_scalars(const Values& scalars) {
    const Shape shape{kScalarsAtOnce};
    const std::vector<Values> users = body_.users();
    const auto is_elsewhere = [&](Value user) { return !std::ranges::binary_search(scalars, user); };
    for (const Value value : scalars) {
      if (std::ranges::any_of(users[value], is_elsewhere) || std::ranges::count(body_.outputs, value) > 0)
        sources_.emplace(value, block_of(value));
    }
    const Expr count = rows_in_block();
    const Expr zero = index(builder_, 0);
    for_range(zero, count, index(builder_, kScalarsAtOnce), [&](Expr first) {
      std::map<Value, Expr> tiles;
      const auto compute = [&](Node node, const Exprs& args) {
        node.type = {node.type.dtype, shape};
        return is_view(node.op) || node.op == Op::Detach ? args[0] : builder_.copy(node, args);
      };
      for (const Value value : scalars) {
        builder_.set_span(body_[value].span);
        Exprs args;
        for (const Value arg : body_[value].args) {
          if (!tiles.contains(arg)) {
            tiles[arg] = body_[arg].op == Op::Const
                             ? compute(body_[arg], {})
                             : load(blocks_.at(arg), first, shape, Layout::dense(shape));
          }
          args.push_back(tiles[arg]);
        }
        tiles[value] = compute(body_[value], args);
      }
      for (const Value value : scalars) {
        if (blocks_.contains(value)) store(blocks_[value], first, tiles[value], Layout::dense(shape));
      }
    });
  }

  /// Along a key, a block is a single row of the table.
  void multiply(Value value) {
    const Node& node = body_[value];
    builder_.set_span(node.span);
    const Expr zero = index(builder_, 0);
    const Expr count = rows_in_block();
    const Expr result = is_shared_sum(node)
                            ? output_array(std::ranges::find(body_.outputs, value) - body_.outputs.begin())
                            : block_of(value);
    if (node.op == Op::Product) {
      const Expr which = node.map == Map::Key ? parameter(builder_, Parameter::Begin) : zero;
      builder_.add(Op::Multiply, {},
                   {result, blocks_.at(node.args[0]), sources_.find(node.args[1])->second, which, count}, {},
                   node.map);
    } else {
      if (result.is(Op::Block)) write(result, zero, result.like(0));
      builder_.add(Op::AddOuter, {}, {result, blocks_.at(node.args[0]), blocks_.at(node.args[1]), count}, {},
                   node.map);
    }
    sources_.emplace(value, result);
  }

  const plan::Stage& stage_;
  const Function& body_;
  Builder builder_;
  Ports sources_;
  std::map<Value, Expr> blocks_;
};

}  // namespace

Function build_loops(const plan::Stage& stage, BlockMemory memory) {
  return RoundBuilder(stage).run(plan_rounds(stage, memory));
}

}  // namespace vicinal::lower
