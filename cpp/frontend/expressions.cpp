#include <algorithm>
#include <map>
#include <utility>

#include "frontend/attributes.h"
#include "frontend/comparisons.h"
#include "frontend/convert.h"
#include "frontend/evaluator.h"
#include "frontend/operations.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {

Value Evaluator::evaluate(const Node& node) {
  static const std::map<std::string_view, Value (Evaluator::*)(const Node&)> kHandlers{
      {"Attribute", &Evaluator::member},    {"BinOp", &Evaluator::binary},
      {"BoolOp", &Evaluator::boolean},      {"Call", &Evaluator::call_expression},
      {"Compare", &Evaluator::comparison},  {"Constant", &Evaluator::constant},
      {"Dict", &Evaluator::dict},           {"GeneratorExp", &Evaluator::comprehension},
      {"IfExp", &Evaluator::conditional},   {"Lambda", &Evaluator::closure},
      {"List", &Evaluator::display},        {"ListComp", &Evaluator::comprehension},
      {"Name", &Evaluator::name},           {"Slice", &Evaluator::slice},
      {"Subscript", &Evaluator::subscript}, {"Tuple", &Evaluator::display},
      {"UnaryOp", &Evaluator::unary},
  };
  if (node.absent()) return None{};
  const ir::Span outer = move_to(node.span);
  const Context::Step step(context_);
  const auto handler = kHandlers.find(node.kind);
  if (handler == kHandlers.end()) refuse_syntax(node);
  Value value = (this->*handler->second)(node);
  if (value.is<Unusable>()) usable(value);
  move_to(outer);
  return value;
}

Values Evaluator::evaluate_all(const ast::Nodes& nodes) {
  Values values;
  for (const Node& node : nodes) {
    const Values more =
        node.kind == "Starred" ? items_of(context_, evaluate(node["value"])) : Values{evaluate(node)};
    values.insert(values.end(), more.begin(), more.end());
  }
  return values;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is one of the handlers
Value Evaluator::constant(const Node& node) {
  if (node["value"].kind != "Literal")
    refuse(
        "kernels have no complex numbers, bytes or integers beyond 64 bits; use floats, with a last axis of "
        "length 2 for complex numbers");
  return node["value"].literal;
}

Value Evaluator::name(const Node& node) {
  const std::string& id = node.text("id");
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->variables.find(id); found != scope->variables.end()) return found->second;
  }
  return load(context_, context_.host.variable(scope_->function, id));
}

Value Evaluator::member(const Node& node) {
  return attribute(context_, evaluate(node["value"]), node.text("attr"));
}

Value Evaluator::subscript(const Node& node) {
  return invoke(context_, "operator.getitem", {evaluate(node["value"]), evaluate(node["slice"])});
}

Value Evaluator::slice(const Node& node) {
  return context_.collect(Collection::Kind::Slice,
                          {evaluate(node["lower"]), evaluate(node["upper"]), evaluate(node["step"])});
}

Value Evaluator::display(const Node& node) {
  return context_.collect(node.kind == "List" ? Collection::Kind::List : Collection::Kind::Tuple,
                          evaluate_all(node.all("elts")));
}

Value Evaluator::dict(const Node& node) {
  Values keys;
  Values items;
  for (size_t index = 0; index < node.all("keys").size(); ++index) {
    const Value key = pinned(context_, evaluate(node.all("keys")[index]));
    if (!key.is<std::string, int64_t>() || std::ranges::count(keys, key) != 0) {
      refuse(
          "a dict in a kernel needs distinct strings or integers as its keys, each written out; use a tuple "
          "for anything else");
    }
    keys.push_back(key);
    items.push_back(evaluate(node.all("values")[index]));
  }
  return context_.collect(Collection::Kind::Dict, std::move(items), std::move(keys));
}

Value Evaluator::apply_operator(const Node& op, Values operands) {
  static const std::map<std::string_view, std::string_view> kNames{
      {"Add", "add"},           {"Sub", "sub"},    {"Mult", "mul"},      {"Div", "truediv"},
      {"FloorDiv", "floordiv"}, {"Mod", "mod"},    {"Pow", "pow"},       {"BitAnd", "and_"},
      {"BitOr", "or_"},         {"BitXor", "xor"}, {"LShift", "lshift"}, {"RShift", "rshift"},
      {"USub", "neg"},          {"UAdd", "pos"},   {"Invert", "invert"}, {"MatMult", "matmul"}};
  const bool on_collections = std::ranges::any_of(operands, &Value::is<Collection*>);
  if (on_collections && op.kind == "Add") return invoke(context_, "operator.concat", std::move(operands));
  if (on_collections && op.kind == "Mult") {
    if (!operands[0].is<Collection*>()) std::swap(operands[0], operands[1]);
    const auto method = fmt::format("{}.__mul__", class_of(operands[0]).value_or(""));
    if (find_operation(method) != nullptr) return invoke(context_, method, std::move(operands));
  }
  return invoke(context_, fmt::format("operator.{}", kNames.at(op.kind)), std::move(operands));
}

Value Evaluator::unary(const Node& node) {
  const Value operand = evaluate(node["operand"]);
  return node["op"].kind == "Not" ? negate(context_, operand) : apply_operator(node["op"], {operand});
}

Value Evaluator::binary(const Node& node) {
  return apply_operator(node["op"], {evaluate(node["left"]), evaluate(node["right"])});
}

Value Evaluator::boolean(const Node& node) { return boolean_from(node, 0); }

Value Evaluator::boolean_from(const Node& node, size_t index) {
  const Context::Step step(context_);
  const ast::Nodes& operands = node.all("values");
  Value first = evaluate(operands[index]);
  if (index + 1 == operands.size()) return first;
  const Thunk stop = [&] { return first; };
  const Thunk go_on = [&] { return boolean_from(node, index + 1); };
  return node["op"].kind == "And" ? choose(first, go_on, stop) : choose(first, stop, go_on);
}

Value Evaluator::comparison(const Node& node) { return compare_from(node, 0, evaluate(node["left"])); }

Value Evaluator::compare_from(const Node& node, size_t index, const Value& left) {
  const Context::Step step(context_);
  const std::string& kind = node.all("ops")[index].kind;
  const Node& operand = node.all("comparators")[index];
  // A set that is only searched is as good as a tuple.
  const Value right = operand.kind == "Set" && kind.ends_with("In") ? display(operand) : evaluate(operand);
  Value result = compare(context_, kind, left, right);
  if (index + 1 == node.all("ops").size()) return result;
  return choose(result, [&] { return compare_from(node, index + 1, right); }, [&] { return result; });
}

Value Evaluator::conditional(const Node& node) {
  return choose(
      evaluate(node["test"]), [&] { return evaluate(node["body"]); },
      [&] { return evaluate(node["orelse"]); });
}

Value Evaluator::choose(const Value& condition, const Thunk& yes, const Thunk& no) {
  const Value flag = truth(context_, condition);
  if (flag.is<bool>()) return *flag.as<bool>() ? yes() : no();
  const Route entry = context_.route;
  const auto follow = [&](Expr taken, const Thunk& branch) {
    context_.route = {context_.both(entry.path, taken), entry.writes};
    const Value value = branch();
    return Outcome{context_.route, {{"", value}}};
  };
  const Expr holds = flag.as<Tensor>()->expr;
  return join_values({follow(holds, yes), follow(~holds, no)}, entry.path);
}

Value Evaluator::join_values(const std::vector<Outcome>& outcomes, Expr path) {
  Value value = join(context_, outcomes).at("");
  context_.route.path = path;
  return value;
}

ir::Span Evaluator::move_to(const ir::Span& span) {
  context_.builder.set_span(span);
  return std::exchange(location_, span);
}

}  // namespace vicinal::frontend
