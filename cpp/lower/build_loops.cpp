#include "lower/build_loops.h"

#include <algorithm>
#include <map>

#include "lower/loops.h"
#include "plan/edge_cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

Type tile_of(const Node& node) { return node.type.with(Domain::Shared); }

class LoopBuilder {
 public:
  explicit LoopBuilder(const plan::Stage& stage)
      : stage_(stage), body_(stage.body), values_(body_.size()), sums_(body_.size()), phase_(body_.size()) {
    for (const Value value : body_.values()) {
      for (const Value arg : body_[value].args) phase_[value] = std::max(phase_[value], phase_[arg]);
      if (is_swept(value)) ++phase_[value];
    }
    plan_sweeps();
  }

  Function run() {
    for (const Value input : body_.inputs())
      arrays_[input] = builder_.add(Op::Input, tile_of(body_[input]), {}, body_[input].ints);
    for (const Value value : body_.values()) {
      if (is_hoisted(value)) compute(value, index(builder_, 0));
    }
    for_range(parameter(builder_, Parameter::Begin), parameter(builder_, Parameter::End), index(builder_, 1),
              [&](Expr point) {
                point_ = point;
                for (size_t phase = 0; phase <= sweeps_.size(); ++phase) {
                  compute_at_point(phase);
                  if (phase < sweeps_.size()) sweep(phase);
                }
                for (const Value value : body_.values()) {
                  if (is_shared_sum(value)) add_to_chunk(value);
                }
                write_outputs(point, [&](Value value) {
                  return body_[value].type.domain == stage_.domain && !is_shared_sum(value);
                });
              });
    for (size_t slot = 0; slot < body_.outputs.size(); ++slot) {
      if (const Expr sum = sums_[body_.outputs[slot]]) {
        write(builder_.add(Op::Partial, sum.type(), {}, {static_cast<int64_t>(slot)}), index(builder_, 0),
              sum);
      }
    }
    return builder_.finish();
  }

 private:
  struct Sweep {
    Values roots;                 ///< edge values that are reduced or stored
    Values stashed;               ///< edge values that a later sweep reads back
    std::vector<bool> computed;   ///< all that it computes or reads back
    std::vector<bool> unstashed;  ///< what it reads back
  };

  bool at_edges(Value value) const {
    return stage_.map != Map::None && body_[value].type.domain == Domain::Edge;
  }
  bool is_swept(Value value) const { return is_reduction(body_[value].op) && at_edges(body_[value].args[0]); }
  bool is_shared_sum(Value value) const {
    return is_reduction(body_[value].op) && body_[value].map == Map::All;
  }
  bool is_hoisted(Value value) const {
    return body_[value].type.domain == Domain::Shared && !is_shared_sum(value);
  }

  void plan_sweeps() {
    const auto add_root = [&](Value root) {
      sweeps_.resize(std::max(sweeps_.size(), phase_[root] + 1));
      sweeps_[phase_[root]].roots.push_back(root);
    };
    for (const Value value : body_.values()) {
      if (is_swept(value)) add_root(body_[value].args[0]);
    }
    for (const Value output : body_.outputs) {
      if (at_edges(output)) add_root(output);
    }
    std::vector<bool> given(body_.size());
    for (const Value value : body_.values()) given[value] = !at_edges(value) || body_[value].op == Op::Input;
    std::vector<bool> earlier(body_.size());
    std::vector<bool> stashed(body_.size());
    for (Sweep& sweep : sweeps_) {
      plan::EdgeWork work{body_, stage_.map, sweep.roots, given};
      for (const Value value : work.keep_costly(earlier, 0)) {
        std::ranges::find_if(sweeps_, [&](const Sweep& other) {
          return other.computed[value];
        })->stashed.push_back(value);
        stashed[value] = true;
      }
      sweep.computed = work.cone();
      sweep.unstashed = stashed;
      given = work.given;
      for (const Value value : body_.values()) earlier[value] = earlier[value] || sweep.computed[value];
    }
  }

  Expr ask(Op query, Expr argument, Map map) { return builder_.add(query, kIndex, {argument}, {}, map); }

  /// `row` is the number of the point in `value`'s domain.
  void compute(Value value, Expr row) {
    const Node& node = body_[value];
    builder_.set_span(node.span);
    values_[value] = tile_for(value, row);
  }

  Expr tile_for(Value value, Expr row) {
    Node node = body_[value];
    switch (node.op) {
      case Op::Input: return read(arrays_.at(value), row);
      case Op::Id: return cast(row, node.type.dtype);
      case Op::Degree:
        return cast(ask(Op::EdgesEnd, row, node.map) - ask(Op::EdgesBegin, row, node.map), node.type.dtype);
      case Op::Gather:
        if (node.map == opposite(stage_.map) && node.map != Map::All) {
          return read(arrays_.at(node.args[0]), ask(Op::Neighbor, position_, stage_.map));
        }
        [[fallthrough]];
      case Op::Detach: return values_[node.args[0]];
      default: break;
    }
    Exprs args;
    for (const Value arg : node.args) args.push_back(values_[arg]);
    node.type = tile_of(node);
    return builder_.copy(node, args);
  }

  void compute_at_point(size_t phase) {
    for (const Value value : body_.values()) {
      const bool here =
          body_[value].type.domain == stage_.domain && !is_reduction(body_[value].op) && !is_hoisted(value);
      if (here && phase_[value] == phase) compute(value, point_);
    }
  }

  void sweep(size_t phase) {
    const Sweep& sweep = sweeps_[phase];
    const Expr first = ask(Op::EdgesBegin, point_, stage_.map);
    for (const Value value : sweep.stashed)
      arrays_[value] = new_array(builder_, Op::Stash, tile_of(body_[value]));
    position_ = builder_.add(Op::Edges, kIndex, {point_}, {}, stage_.map);
    const Expr edge = ask(Op::EdgeId, position_, stage_.map);
    for (const Value value : body_.values()) {
      if (!sweep.computed[value] || !at_edges(value)) continue;
      if (sweep.unstashed[value]) {
        values_[value] = read(arrays_.at(value), position_ - first);
      } else {
        compute(value, edge);
      }
    }
    for (const Value value : sweep.stashed) write(arrays_.at(value), position_ - first, values_[value]);
    write_outputs(edge, [&](Value value) { return at_edges(value) && phase_[value] == phase; });
    for (const Value value : body_.values()) {
      const Node& node = body_[value];
      if (!is_swept(value) || phase_[value] != phase + 1) continue;
      builder_.set_span(node.span);
      // A shared sum over edges is first summed at each vertex, which is faster and more accurate.
      values_[value] = builder_.add(node.op, tile_of(node), {values_[node.args[0]]}, {}, stage_.map);
    }
    builder_.add(Op::End, {});
  }

  void add_to_chunk(Value value) {
    const Expr term = cast(values_[is_swept(value) ? value : body_[value].args[0]], DType::F64);
    sums_[value] = reduce(Op::ReduceSum, Map::All, term, Domain::Shared);
  }

  template <typename Predicate>
  void write_outputs(Expr row, const Predicate& is_due) {
    for (size_t slot = 0; slot < body_.outputs.size(); ++slot) {
      const Value output = body_.outputs[slot];
      if (is_due(output))
        write(builder_.add(Op::Output, tile_of(body_[output]), {}, {static_cast<int64_t>(slot)}), row,
              values_[output]);
    }
  }

  const plan::Stage& stage_;
  const Function& body_;
  Builder builder_;
  Exprs values_;
  Exprs sums_;
  /// How many sweeps must have ended before each value is known.
  std::vector<size_t> phase_;
  std::vector<Sweep> sweeps_;
  std::map<Value, Expr> arrays_;
  Expr point_;
  Expr position_;
};

}  // namespace

Function build_loops(const plan::Stage& stage) { return LoopBuilder(stage).run(); }

}  // namespace vicinal::lower
