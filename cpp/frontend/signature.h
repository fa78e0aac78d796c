// Python's rules for matching arguments to parameters, for inlined functions and operations alike.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/context.h"

namespace vicinal::frontend {

struct Parameter {
  enum class Kind : uint8_t { PositionalOnly, Either, Rest, KeywordOnly, Keywords };
  std::string name;
  Kind kind = Kind::Either;
  /// An operation's default.
  std::optional<Value> fallback{};
};
using Signature = std::vector<Parameter>;

/// Reads Python's notation, as in "input, dim=None, *, eps=1e-5".
Signature parse_signature(std::string_view text);
/// Of a `FunctionDef` or `Lambda`, without its defaults.
Signature signature_of(const ast::Node& definition);

/// Adds the entries of a dict, as `**` does.
void add_keywords(Arguments& arguments, const Value& dict);

using DefaultOf = std::function<std::optional<Value>(const Parameter&)>;
Variables bind_arguments(Context& context, std::string_view callee, const Signature& signature,
                         const Arguments& arguments, const DefaultOf& default_of);

}  // namespace vicinal::frontend
