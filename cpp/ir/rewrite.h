// Passes never edit a function: they build the next one, node by node.
#pragma once

#include "ir/builder.h"

namespace vicinal::ir {

/// Copies a function into a builder, remembering what each old value became.
class Rewriter {
 public:
  explicit Rewriter(const Function& source) : source_(source), mapped_(source.size()) {}

  Builder& builder() { return builder_; }
  Expr& operator[](Value old) { return mapped_[old]; }

  Exprs all(const Values& olds) const {
    Exprs found;
    for (const Value old : olds) found.push_back(mapped_[old]);
    return found;
  }

  /// Maps `old` to what `make(node, new arguments)` returns. Nodes built on the way inherit its span.
  template <typename Make>
  Expr replace(Value old, const Make& make) {
    const Node& node = source_[old];
    builder_.set_span(node.span);
    return mapped_[old] = make(node, all(node.args));
  }

  Expr copy(Value old) {
    return replace(old, [&](const Node& node, const Exprs& args) { return builder_.copy(node, args); });
  }

  Function finish() { return builder_.finish(all(source_.outputs)); }

 private:
  const Function& source_;
  Builder builder_;
  Exprs mapped_;
};

/// Replaces each node with `rule(builder, node, new arguments)`, or copies it where that returns nothing.
template <typename Rule>
Function rewrite(const Function& source, Rule&& rule) {
  Rewriter rewriter(source);
  for (const Value value : source.values()) {
    rewriter.replace(value, [&](const Node& node, const Exprs& args) {
      const Expr replacement = rule(rewriter.builder(), node, args);
      return replacement ? replacement : rewriter.builder().copy(node, args);
    });
  }
  return rewriter.finish();
}

}  // namespace vicinal::ir
