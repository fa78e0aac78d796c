#include "lower/point_loop.h"

#include <algorithm>

#include "lower/loops.h"
#include "plan/edge_cost.h"
#include "support/error.h"

namespace vicinal::lower {
namespace {

using namespace ir;

/// A reduction's arguments without its key, which the order of the sweep has used already.
Values terms_of(const Node& node) { return {node.args.begin(), node.args.begin() + info(node.op).arity}; }

class PointLoop {
 public:
  PointLoop(Builder& builder, const plan::Stage& stage, const Ports& sources, const Ports& sinks)
      : builder_(builder),
        walk_(stage.walk),
        body_(stage.body),
        accumulates_(stage.accumulates),
        sources_(sources),
        sinks_(sinks),
        values_(body_.size()),
        phase_(body_.size()) {
    const auto roots = std::views::keys(sinks);
    needed_ =
        body_.ancestors({roots.begin(), roots.end()}, [&](Value value) { return sources.contains(value); });
    for (const Value value : computed()) {
      for (const Value arg : body_[value].args) phase_[value] = std::max(phase_[value], phase_[arg]);
      if (is_swept(value)) ++phase_[value];
    }
    plan_sweeps();
  }

  void build() {
    begin_ = parameter(builder_, Parameter::Begin);
    compute_all([&](Value value) { return is_hoisted(value); });
    for_range(begin_, parameter(builder_, Parameter::End), index(builder_, 1), [&](Expr point) {
      point_ = point;
      for (size_t phase = 0; phase <= sweeps_.size(); ++phase) {
        compute_all(
            [&](Value value) { return at_points(value) && phase_[value] == phase && !is_swept(value); });
        if (phase < sweeps_.size()) sweep(phase);
      }
      for (const Value value : computed()) {
        if (!is_shared_sum(value)) continue;
        const Expr term = cast(values_[is_swept(value) ? value : body_[value].args[0]], DType::F64);
        values_[value] = reduce(body_[value].op, Map::All, term, Domain::Shared);
      }
      write_sinks([&](Value value) { return at_points(value); });
    });
    for (const auto& [value, array] : sinks_) {
      ensure(at_points(value) || at_edges(value) || is_shared_sum(value),
             "a stage owns a value outside its loops");
      const Expr row = index(builder_, 0);
      if (is_shared_sum(value))
        write(array, row, apply(combiner_of(body_[value].op), {read(array, row), values_[value]}));
    }
  }

 private:
  struct Sweep {
    Values roots;               ///< edge values that are reduced or stored
    Values stashed;             ///< edge values that a later sweep reads back
    std::vector<bool> visited;  ///< all that it computes or reads
  };

  Values computed() const {
    Values found;
    std::ranges::copy_if(body_.values(), std::back_inserter(found),
                         [&](Value value) { return needed_[value] && !sources_.contains(value); });
    return found;
  }

  bool reduces(Value value) const { return is_reduction(body_[value].op) && !sources_.contains(value); }
  bool at_edges(Value value) const { return walk_.at_edges(body_[value]); }
  bool at_points(Value value) const {
    return body_[value].type.domain == walk_.domain && !is_shared_sum(value);
  }
  bool is_swept(Value value) const { return reduces(value) && at_edges(body_[value].args[0]); }
  bool is_shared_sum(Value value) const { return reduces(value) && plan::is_shared_sum(body_[value]); }
  bool is_hoisted(Value value) const {
    return body_[value].type.domain == Domain::Shared && !is_shared_sum(value) && !at_points(value);
  }

  void plan_sweeps() {
    const auto add_root = [&](Value root) {
      sweeps_.resize(std::max(sweeps_.size(), phase_[root] + 1));
      sweeps_[phase_[root]].roots.push_back(root);
    };
    for (const Value value : computed()) {
      if (is_swept(value)) std::ranges::for_each(terms_of(body_[value]), add_root);
    }
    for (const Value value : std::views::keys(sinks_)) {
      if (at_edges(value)) add_root(value);
    }
    std::vector<bool> given(body_.size());
    for (const Value value : body_.values()) given[value] = !at_edges(value) || sources_.contains(value);
    std::vector<bool> earlier(body_.size());
    for (Sweep& sweep : sweeps_) {
      plan::EdgeWork work{body_, walk_, sweep.roots, given};
      for (const Value value : work.keep_costly(earlier, plan::EdgeWork::Keep::InCache)) {
        std::ranges::find_if(sweeps_, [&](const Sweep& other) {
          return other.visited[value];
        })->stashed.push_back(value);
      }
      sweep.visited = work.cone();
      given = work.given;
      for (const Value value : body_.values()) earlier[value] = earlier[value] || sweep.visited[value];
    }
  }

  Expr ask(Op query, Expr argument, Map map) { return builder_.add(query, kIndex, {argument}, {}, map); }

  /// The number of the point in `value`'s domain that is being visited.
  Expr id_for(Value value) {
    if (at_edges(value)) return ask(Op::EdgeId, position_, walk_.map);
    if (is_hoisted(value)) return index(builder_, 0);
    return walk_.is_traversal() ? ask(Op::Visited, point_, walk_.map) : point_;
  }

  Expr row_in(Expr array, Value value) {
    if (array.is(Op::Stash)) return position_ - ask(Op::EdgesBegin, point_, walk_.map);
    if (!array.is(Op::Block)) return id_for(value);
    return at_edges(value) ? position_ - ask(Op::EdgesBegin, begin_, walk_.map) : point_ - begin_;
  }

  /// The row that a gather reads, when that is not the point being visited.
  Expr far_row(Value value) {
    const Node& node = body_[value];
    if (node.map == Map::Key) {
      const Expr extent =
          builder_.add(Op::Extent, kIndex, {}, {table_number(body_[node.args[0]].type.domain)});
      const Expr key = builder_.add(Op::Address, kIndex, {values_[node.args[1]]});
      return apply(Op::Max, {apply(Op::Min, {key, extent - 1}), key.like(0)});
    }
    return is_endpoint(walk_.map) ? ask(Op::Neighbor, position_, walk_.map)
                                  : ask(Op::Endpoint, id_for(value), node.map);
  }

  Expr tile_for(Value value) {
    if (const auto source = sources_.find(value); source != sources_.end())
      return read(source->second, row_in(source->second, value));
    Node node = body_[value];
    switch (node.op) {
      case Op::Id: return cast(id_for(value), node.type.dtype);
      case Op::Degree: return cast(ask(Op::EdgesOf, id_for(value), node.map), node.type.dtype);
      case Op::Gather:
        if (node.map != Map::All && walk_.reads_from_memory(body_, node, 0))
          return read(sources_.find(node.args[0])->second, far_row(value));
        [[fallthrough]];
      case Op::Detach: return values_[node.args[0]];
      default: break;
    }
    node.type.domain = Domain::Shared;
    return builder_.copy(node, tiles_of(node.args));
  }

  Exprs tiles_of(const Values& values) const {
    Exprs tiles;
    for (const Value value : values) tiles.push_back(values_[value]);
    return tiles;
  }

  template <typename Predicate>
  void compute_all(const Predicate& is_due) {
    for (const Value value : body_.values()) {
      if (!needed_[value] || !is_due(value)) continue;
      builder_.set_span(body_[value].span);
      values_[value] = tile_for(value);
    }
  }

  template <typename Predicate>
  void write_sinks(const Predicate& is_due) {
    for (const auto& [value, array] : sinks_) {
      if (!is_due(value)) continue;
      const Expr row = row_in(array, value);
      write(array, row,
            accumulates_ && is_swept(value) ? with_earlier_parts(value, read(array, row)) : values_[value]);
    }
  }

  Expr with_earlier_parts(Value reduction, Expr stored) {
    const Op op = body_[reduction].op;
    const Expr is_later = broadcast(parameter(builder_, Parameter::Phase) > 0, stored.type().shape);
    return apply(combiner_of(op),
                 {select(is_later, stored, identity_of(builder_, op, stored.type())), values_[reduction]});
  }

  void sweep(size_t phase) {
    const Sweep& sweep = sweeps_[phase];
    Ports stashes;
    for (const Value value : sweep.stashed)
      stashes.emplace(value, new_array(builder_, Op::Stash, body_[value].type.with(Domain::Shared)));
    position_ = builder_.add(Op::Edges, kIndex, {point_}, {}, walk_.map);
    compute_all([&](Value value) { return sweep.visited[value] && at_edges(value); });
    for (const auto& [value, array] : stashes) write(array, row_in(array, value), values_[value]);
    sources_.merge(stashes);
    write_sinks([&](Value value) { return at_edges(value) && phase_[value] == phase; });
    for (const Value value : computed()) {
      const Node& node = body_[value];
      if (!is_swept(value) || phase_[value] != phase + 1) continue;
      builder_.set_span(node.span);
      // A shared sum over edges is first summed at each vertex, which is faster and more accurate.
      values_[value] =
          builder_.add(node.op, node.type.with(Domain::Shared), tiles_of(terms_of(node)), {}, walk_.map);
    }
    builder_.add(Op::End, {});
  }

  Builder& builder_;
  const plan::Walk& walk_;
  const Function& body_;
  bool accumulates_;
  Ports sources_;
  const Ports& sinks_;
  std::vector<bool> needed_;
  Exprs values_;
  /// How many sweeps must have ended before each value is known.
  std::vector<size_t> phase_;
  std::vector<Sweep> sweeps_;
  Expr begin_;
  Expr point_;
  Expr position_;
};

}  // namespace

void build_point_loop(Builder& builder, const plan::Stage& stage, const Ports& sources, const Ports& sinks) {
  PointLoop(builder, stage, sources, sinks).build();
}

}  // namespace vicinal::lower
