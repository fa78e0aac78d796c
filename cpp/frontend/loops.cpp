// `for` statements and comprehensions.
#include <algorithm>
#include <iterator>
#include <utility>

#include "frontend/accumulators.h"
#include "frontend/convert.h"
#include "frontend/evaluator.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {

bool Evaluator::for_statement(const Node& node) {
  const Value source = evaluate(node["iter"]);
  move_to(node["iter"].span);
  const Value iterable = iterate(context_, source);
  if (const auto* sequence = iterable.to<const Sequence>()) {
    edge_loop(node, *sequence);
  } else {
    const Values& items = iterable.to<Collection>()->items;
    if (!std::ranges::all_of(items, [&](const Value& item) { return trip(node, item); })) return false;
    if (source.is<Collection*>() && source.to<Collection>()->items.size() != items.size()) {
      refuse("this list grows while the loop reads it; append to another list");
    }
  }
  return execute(node.all("orelse"));
}

bool Evaluator::continue_statement(const Node& /*node*/) {
  frame_.continues.push_back({context_.route, scope_->variables});
  return false;
}

bool Evaluator::trip(const Node& loop, const Value& element) {
  const Expr entry = context_.route.path;
  const size_t returns = frame_.returns.size();
  std::vector<Outcome> outer = std::exchange(frame_.continues, {});
  assign(loop["target"], element);
  if (execute(loop.all("body"))) continue_statement(loop);
  const std::vector<Outcome> outcomes = std::exchange(frame_.continues, std::move(outer));
  if (outcomes.empty()) return false;
  scope_->variables = join(context_, outcomes);
  if (frame_.returns.size() == returns) context_.route.path = entry;
  return true;
}

void Evaluator::edge_loop(const Node& node, const Sequence& sequence) {
  std::set<std::string> assigned = ast::bound_names(node["target"]);
  for (const Node& statement : node.all("body")) assigned.merge(ast::bound_names(statement));
  const Variables before = scope_->variables;
  Time id = 0;
  {
    const EdgeLoop loop(context_, sequence);
    id = context_.loop.id;
    for (const std::string& name : assigned) {
      if (!before.at(name).is<Unusable>()) scope_->variables[name] = context_.make(Accumulator{name, id});
    }
    trip(node, loop.element());
  }
  for (const std::string& name : assigned) {
    Value& value = scope_->variables[name];
    const auto* accumulator = value.to<const Accumulator>();
    if (accumulator != nullptr && accumulator->name == name && accumulator->loop == id) {
      value = finish_accumulator(context_, *accumulator, sequence, before.at(name));
    } else {
      value = Unusable{fmt::format(
          "`{0}` holds what the loop's last edge left in it; accumulate with `{0} += term`, or use a reducer",
          name)};
    }
  }
}

Value Evaluator::comprehension(const Node& node) {
  // Python evaluates the first iterable at once, and the rest of a generator when it is consumed.
  const Value iterable = evaluate(node["generators"]["iter"]);
  if (node.kind == "ListComp") return comprehend(node, iterable, scope_);
  return lazily(context_,
                [this, &node, iterable, parent = scope_] { return comprehend(node, iterable, parent); });
}

Value Evaluator::comprehend(const Node& node, const Value& iterable, const Scope* parent) {
  const ir::Span outer_location = move_to(node["generators"]["iter"].span);
  Scope* outer_scope = std::exchange(scope_, context_.make(Scope{{}, parent, parent->function}));
  const Value source = iterate(context_, iterable);
  Value result;
  if (const auto* sequence = source.to<const Sequence>()) {
    result = comprehend_edges(node, *sequence);
  } else {
    Values items;
    comprehend_items(node, 0, source, items);
    result = context_.collect(Collection::Kind::List, std::move(items));
  }
  scope_ = outer_scope;
  move_to(outer_location);
  return result;
}

Value Evaluator::comprehend_edges(const Node& node, const Sequence& sequence) {
  const ast::Nodes& clauses = node.all("generators");
  if (clauses.size() > 1) {
    move_to(clauses[1]["iter"].span);
    refuse(
        "a comprehension over edges has one `for`; nest the reducers, or use a second kernel for "
        "neighbours of neighbours");
  }
  EdgeLoop loop(context_, sequence);
  assign(clauses[0]["target"], loop.element());
  for (const Node& condition : clauses[0].all("ifs")) {
    move_to(condition.span);
    const Value flag = truth(context_, evaluate(condition));
    if (flag != Value(true)) loop.filter(to_tensor(context_, flag).expr);
  }
  return loop.yield(evaluate(node["elt"]));
}

void Evaluator::comprehend_items(const Node& node, size_t index, const Value& iterable, Values& results) {
  const Context::Step step(context_);
  const ast::Nodes& clauses = node.all("generators");
  const auto holds = [&](const Node& condition) {
    move_to(condition.span);
    return to_flag(context_, evaluate(condition));
  };
  for (const Value& item : items_of(context_, iterable)) {
    assign(clauses[index]["target"], item);
    if (!std::ranges::all_of(clauses[index].all("ifs"), holds)) continue;
    if (index + 1 < clauses.size()) {
      comprehend_items(node, index + 1, evaluate(clauses[index + 1]["iter"]), results);
    } else {
      std::ranges::move(evaluate_all(node.all("elt")), std::back_inserter(results));
    }
  }
}

}  // namespace vicinal::frontend
