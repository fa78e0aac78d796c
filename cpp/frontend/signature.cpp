#include "frontend/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>

namespace vicinal::frontend {
namespace {

Value parse_default(std::string_view text) {
  if (text == "None") return None{};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  double real = 0;
  std::from_chars(text.begin(), text.end(), real);
  return text.find_first_of(".e") == std::string_view::npos ? Value(static_cast<int64_t>(real)) : Value(real);
}

bool takes_keyword(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::Either || parameter.kind == Parameter::Kind::KeywordOnly;
}

[[noreturn]] void refuse_keyword(std::string_view callee, const Signature& signature,
                                 std::string_view keyword) {
  auto names = signature | std::views::filter(takes_keyword) | std::views::transform(&Parameter::name);
  refuse("`{}` has no parameter `{}` in a kernel; use only ({})", callee, keyword, fmt::join(names, ", "));
}

}  // namespace

Signature parse_signature(std::string_view text) {
  Signature signature;
  Parameter::Kind kind = Parameter::Kind::Either;
  for (const auto piece : std::views::split(text, std::string_view(", "))) {
    const std::string_view word(piece.begin(), piece.end());
    if (word.starts_with("**")) {
      signature.push_back({std::string(word.substr(2)), Parameter::Kind::Keywords});
    } else if (word.starts_with('*')) {
      if (word.size() > 1) signature.push_back({std::string(word.substr(1)), Parameter::Kind::Rest});
      kind = Parameter::Kind::KeywordOnly;
    } else {
      const size_t equals = word.find('=');
      signature.push_back({std::string(word.substr(0, equals)), kind});
      if (equals != std::string_view::npos)
        signature.back().fallback = parse_default(word.substr(equals + 1));
    }
  }
  return signature;
}

Signature signature_of(const ast::Node& definition) {
  Signature signature;
  for (const auto& [field, kind] : {std::pair{"posonlyargs", Parameter::Kind::PositionalOnly},
                                    {"args", Parameter::Kind::Either},
                                    {"vararg", Parameter::Kind::Rest},
                                    {"kwonlyargs", Parameter::Kind::KeywordOnly},
                                    {"kwarg", Parameter::Kind::Keywords}}) {
    for (const ast::Node& parameter : definition["args"].all(field)) {
      if (!parameter.absent()) signature.push_back({parameter.text("arg"), kind});
    }
  }
  return signature;
}

void add_keywords(Arguments& arguments, const Value& dict) {
  const auto* entries = dict.to<Collection>();
  if (entries == nullptr || entries->kind != Collection::Kind::Dict)
    refuse("`**` needs a dict, not {}", show(dict));
  for (size_t index = 0; index < entries->keys.size(); ++index) {
    const auto* name = entries->keys[index].as<std::string>();
    if (name == nullptr) refuse("keywords must be strings, not {}", show(entries->keys[index]));
    arguments.keywords.emplace_back(*name, entries->items[index]);
  }
}

Variables bind_arguments(Context& context, std::string_view callee, const Signature& signature,
                         const Arguments& arguments, const DefaultOf& default_of) {
  Variables bound;
  Collection* extra = nullptr;
  auto next = arguments.positional.begin();
  const auto end = arguments.positional.end();
  for (const Parameter& parameter : signature) {
    if (parameter.kind <= Parameter::Kind::Either && next != end) bound[parameter.name] = *next++;
    if (parameter.kind == Parameter::Kind::Rest)
      bound[parameter.name] = context.tuple({std::exchange(next, end), end});
    if (parameter.kind == Parameter::Kind::Keywords)
      bound[parameter.name] = extra = context.collect(Collection::Kind::Dict, {});
  }
  if (next != end) {
    refuse("`{}` takes at most {} positional arguments in a kernel, but got {}", callee,
           next - arguments.positional.begin(), arguments.positional.size());
  }
  for (const auto& [name, value] : arguments.keywords) {
    const auto parameter = std::ranges::find(signature, name, &Parameter::name);
    if (parameter != signature.end() && takes_keyword(*parameter)) {
      if (!bound.emplace(name, value).second) refuse("`{}` got two values for `{}`", callee, name);
    } else {
      if (extra == nullptr) refuse_keyword(callee, signature, name);
      extra->keys.emplace_back(name);
      extra->items.push_back(value);
    }
  }
  for (const Parameter& parameter : signature) {
    if (bound.contains(parameter.name)) continue;
    const auto fallback = default_of(parameter);
    if (!fallback) refuse("`{}` needs the argument `{}`", callee, parameter.name);
    bound[parameter.name] = *fallback;
  }
  return bound;
}

}  // namespace vicinal::frontend
