#include "frontend/ops/equation.h"

#include <algorithm>
#include <map>
#include <string>

#include "frontend/ops/contraction.h"

namespace vicinal::frontend {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";

/// A label for each letter of `term`, and `unnamed` for its ellipsis.
Ints labels_of(std::string_view term, int64_t unnamed) {
  Ints labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t at = 0; at < term.size(); ++at) {
    const char letter = term[at];
    if (at == ellipsis) {
      std::ranges::copy(broadcast_labels(unnamed), std::back_inserter(labels));
      at += kEllipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      refuse("`einsum` cannot read \"{}\"; write a letter for each axis, and at most one `...`", term);
    }
  }
  return labels;
}

Factor factor_of(std::string_view term, Expr x) {
  const Shape& shape = x.type().shape;
  Factor factor{x, labels_of(term, std::ssize(shape) - std::ssize(labels_of(term, 0)))};
  if (factor.labels.size() != shape.size()) {
    refuse(
        "\"{}\" does not name the axes of the shape {}; a kernel sees one row, so leave out the axis of "
        "vertices or edges",
        term, show(shape));
  }
  return factor;
}

}  // namespace

Expr sum_products(Context& context, std::string_view equation, const Exprs& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find(kArrow);
  const std::string inputs = text.substr(0, arrow);
  if (const int64_t terms = std::ranges::count(inputs, ',') + 1; terms != std::ssize(operands))
    refuse("the equation has {} terms, but there are {} operands; write one term for each", terms,
           operands.size());

  std::vector<Factor> factors;
  std::map<int64_t, int> uses;
  for (size_t start = 0; factors.size() < operands.size();) {
    const size_t end = std::min(inputs.find(',', start), inputs.size());
    factors.push_back(factor_of(inputs.substr(start, end - start), operands[factors.size()]));
    for (const int64_t label : factors.back().labels) ++uses[label];
    start = end + 1;
  }

  Ints result;
  if (arrow == std::string::npos) {
    // The ellipsis comes first, and then the letters that appear once, in alphabetical order.
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) result.push_back(label);
    }
  } else {
    const int64_t unnamed = std::ranges::count_if(uses, [](const auto& use) { return use.first < 0; });
    result = labels_of(text.substr(arrow + kArrow.size()), unnamed);
  }
  for (const int64_t label : result) {
    if (!uses.contains(label) || std::ranges::count(result, label) > 1)
      refuse(
          "the equation's result has `{}` twice, or its terms lack it; use each of their letters at most "
          "once",
          static_cast<char>(label));
  }
  return contract(context, std::move(factors), result);
}

}  // namespace vicinal::frontend
