// Calls. Operations go to their table; functions, lambdas and modules are inlined.
#include <algorithm>
#include <utility>

#include "frontend/convert.h"
#include "frontend/evaluator.h"
#include "frontend/limits.h"
#include "frontend/operations.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// Pairs the last positional parameters with `defaults`.
Variables positional_defaults(const Signature& signature, const Values& defaults) {
  auto parameter =
      std::ranges::find_if(signature, [](const Parameter& p) { return p.kind > Parameter::Kind::Either; });
  Variables named;
  for (auto value = defaults.rbegin(); value != defaults.rend() && parameter != signature.begin(); ++value) {
    named[(--parameter)->name] = *value;
  }
  return named;
}

std::optional<Value> default_of(Context& context, const Closure& closure, const Signature& signature,
                                const Parameter& parameter) {
  Variables defaults = closure.defaults;
  if (closure.definition == nullptr) {
    const bool by_keyword = parameter.kind == Parameter::Kind::KeywordOnly;
    const Object holder =
        context.host.attribute(closure.function, by_keyword ? "__kwdefaults__" : "__defaults__");
    if (context.host.describe(holder).kind == Description::Kind::Constant) return std::nullopt;
    if (by_keyword) return try_load(context, context.host.item(holder, parameter.name));
    defaults = positional_defaults(signature, items_of(context, load(context, holder)));
  }
  const auto found = defaults.find(parameter.name);
  return found == defaults.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::vector<ir::Span> Evaluator::backtrace() const {
  std::vector<ir::Span> spans{location_};
  spans.insert(spans.end(), call_sites_.rbegin(), call_sites_.rend());
  return spans;
}

Value Evaluator::call_expression(const Node& node) {
  const Value callee = evaluate(node["func"]);
  Arguments arguments{evaluate_all(node.all("args"))};
  for (const Node& keyword : node.all("keywords")) {
    const Value value = evaluate(keyword["value"]);
    if (keyword["arg"].absent()) {
      add_keywords(arguments, value);
    } else {
      arguments.keywords.emplace_back(keyword.text("arg"), value);
    }
  }
  if (callee == Value(Builtin{find_operation("builtins.super")}) && arguments.positional.empty()) {
    const Scope* method = scope_;
    while (method->parent != nullptr) method = method->parent;
    arguments.positional = {load(context_, context_.host.variable(method->function, "__class__")),
                            method->first_argument};
  }
  return call(callee, arguments);
}

Value Evaluator::closure(const Node& node) {
  const Node& parameters = node["args"];
  Variables defaults = positional_defaults(signature_of(node), evaluate_all(parameters.all("defaults")));
  for (size_t index = 0; index < parameters.all("kw_defaults").size(); ++index) {
    const Node& fallback = parameters.all("kw_defaults")[index];
    if (!fallback.absent()) defaults[parameters.all("kwonlyargs")[index].text("arg")] = evaluate(fallback);
  }
  return context_.make(Closure{scope_->function, &node, scope_, std::move(defaults)});
}

Value Evaluator::call(const Value& callee, const Arguments& arguments) {
  const Context::Step step(context_);
  if (const auto* builtin = usable(callee).as<Builtin>())
    return invoke(context_, *builtin->operation, arguments);
  if (const auto* closure = callee.to<const Closure>()) return inline_call(*closure, arguments);
  if (const auto* opaque = callee.as<Opaque>()) return call_object(opaque->object, arguments);
  const auto* partial = callee.to<const Partial>();
  if (partial == nullptr)
    refuse("cannot call {}; leave out the parentheses, or index it with `[...]`", show(callee));
  Arguments all = partial->arguments;
  all.positional.insert(all.positional.end(), arguments.positional.begin(), arguments.positional.end());
  std::erase_if(all.keywords, [&](const auto& keyword) {
    return std::ranges::any_of(arguments.keywords,
                               [&](const auto& later) { return later.first == keyword.first; });
  });
  all.keywords.insert(all.keywords.end(), arguments.keywords.begin(), arguments.keywords.end());
  return call(partial->callee, all);
}

Value Evaluator::call_object(Object object, const Arguments& arguments) {
  const Value method = ask(context_, "vicinal._host.method_behind", {object});
  if (const auto* reason = method.as<std::string>()) {
    refuse("cannot call `{}` in a kernel: {}", context_.host.path_of(object), *reason);
  }
  return call(method, arguments);
}

Value Evaluator::inline_call(const Closure& closure, const Arguments& arguments) {
  if (std::ssize(call_sites_) >= kMaxCallDepth) {
    refuse(
        "calls are inlined, and nest more than {} deep here, which is the limit; a recursion must end on "
        "a constant",
        kMaxCallDepth);
  }
  const Node& node =
      closure.definition != nullptr ? *closure.definition : context_.host.definition(closure.function);
  const bool is_lambda = node.kind == "Lambda";
  const Signature signature = signature_of(node);
  Variables variables = bind_arguments(
      context_, is_lambda ? "lambda" : node.text("name"), signature, arguments,
      [&](const Parameter& parameter) { return default_of(context_, closure, signature, parameter); });
  // A name that is assigned anywhere in a function is local throughout it.
  for (const Node& statement : node.all("body")) {
    for (const std::string& name : ast::bound_names(statement)) {
      variables.emplace(
          name, Unusable{fmt::format("`{}` may be read before it is assigned; give it a value first", name)});
    }
  }
  // Type parameters hide other variables of their names.
  for (const Node& parameter : is_lambda ? ast::Nodes{} : node.all("type_params")) {
    const std::string& name = parameter.text("name");
    variables.emplace(name,
                      Unusable{fmt::format("`{}` is a type parameter; use it only in annotations", name)});
  }

  const Value first = signature.empty() ? Value() : variables.at(signature[0].name);
  call_sites_.push_back(move_to(node.span));
  Scope* outer_scope = std::exchange(
      scope_, context_.make(Scope{std::move(variables), closure.scope, closure.function, first}));
  Frame outer_frame = std::exchange(
      frame_, {.returns = {}, .last_return = node.span, .continues = {}, .loop = context_.loop.id});
  const Expr entry = context_.route.path;
  if (is_lambda || execute(node.all("body"))) {
    const Value last = is_lambda ? evaluate(node["body"]) : Value();
    frame_.returns.push_back({context_.route, {{"", last}}});
  }
  move_to(frame_.last_return);
  Value result = join_values(frame_.returns, entry);
  if (result.is<Unusable>()) usable(result);
  frame_ = std::move(outer_frame);
  scope_ = outer_scope;
  // The kernel itself has no call site, so a fault in its result is shown at its `return`.
  if (call_sites_.size() > 1) move_to(call_sites_.back());
  call_sites_.pop_back();
  return result;
}

}  // namespace vicinal::frontend
