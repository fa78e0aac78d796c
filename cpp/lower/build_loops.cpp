#include "lower/build_loops.h"

#include <algorithm>

#include "lower/loops.h"
#include "lower/point_loop.h"

namespace vicinal::lower {
namespace {

using namespace ir;
using plan::is_shared_sum;

bool is_dense(const Node& node) { return node.op == Op::Product || node.op == Op::OuterSum; }

/// The arguments that a dense node takes a block of rows of.
Values rows_of(const Node& node) {
  return {node.args.begin(), node.args.begin() + (node.op == Op::Product ? 1 : 2)};
}

class RoundBuilder {
 public:
  explicit RoundBuilder(const plan::Stage& stage) : stage_(stage), body_(stage.body), round_(body_.size()) {
    for (const Value value : body_.values()) {
      for (const Value arg : body_[value].args) round_[value] = std::max(round_[value], round_[arg]);
      if (is_dense(body_[value])) ++round_[value];
    }
  }

  Function run() {
    for (const Value input : body_.inputs())
      sources_.emplace(input, builder_.add(Op::Input, tile_of(input), {}, body_[input].ints));
    for (size_t round = 0; round <= std::ranges::max(round_); ++round) {
      const Ports sinks = sinks_of(round);
      if (!sinks.empty()) build_point_loop(builder_, stage_, sources_, sinks);
      for (const auto& [value, array] : sinks) {
        if (array.is(Op::Block) && !sources_.contains(value)) sources_.emplace(value, array);
      }
      for (const Value value : body_.values()) {
        if (is_dense(body_[value]) && round_[value] == round + 1) multiply(value);
      }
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

  Ports sinks_of(size_t round) {
    Ports sinks;
    for (size_t slot = 0; slot < body_.outputs.size(); ++slot) {
      const Node& node = body_[body_.outputs[slot]];
      if (round_[body_.outputs[slot]] == round && !(is_dense(node) && is_shared_sum(node)))
        sinks.emplace(body_.outputs[slot], output_array(slot));
    }
    const auto keep = [&](Value value) {
      if (!blocks_.contains(value)) sinks.emplace(value, block_of(value));
    };
    Values later;
    for (const Value value : body_.values()) {
      const bool is_next_product = is_dense(body_[value]) && round_[value] == round + 1;
      if (is_next_product) std::ranges::for_each(rows_of(body_[value]), keep);
      if (round_[value] > round && !is_next_product) later.push_back(value);
    }
    // A reduction is not worth repeating.
    const std::vector<bool> needed_later =
        body_.ancestors(later, [&](Value value) { return blocks_.contains(value); });
    for (const Value value : body_.values()) {
      if (needed_later[value] && round_[value] == round && is_reduction(body_[value].op) &&
          !is_shared_sum(body_[value]))
        keep(value);
    }
    return sinks;
  }

  Expr rows_in_block() {
    const Expr begin = parameter(builder_, Parameter::Begin);
    const Expr end = parameter(builder_, Parameter::End);
    if (!stage_.walk.is_traversal()) return end - begin;
    const Expr first = builder_.add(Op::EdgesBegin, kIndex, {begin}, {}, stage_.walk.map);
    return builder_.add(Op::EdgesEnd, kIndex, {end - 1}, {}, stage_.walk.map) - first;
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
  /// How many rounds of products must have run before each value is known.
  std::vector<size_t> round_;
  Ports sources_;
  std::map<Value, Expr> blocks_;
};

}  // namespace

Function build_loops(const plan::Stage& stage) { return RoundBuilder(stage).run(); }

}  // namespace vicinal::lower
