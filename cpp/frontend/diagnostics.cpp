#include "frontend/diagnostics.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace vicinal::frontend {
namespace {

constexpr size_t kMaxQuotes = 6;
constexpr size_t kMaxQuoteBytes = 400;

/// Columns count UTF-8 bytes, and carets must line up with characters.
size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

std::string quote(Host& host, const ir::Span& span) {
  const Excerpt excerpt = host.excerpt(span);
  const Literal place = host.fold("vicinal._source:place_of", {excerpt.file});
  std::string text =
      fmt::format("{}, line {}, in {}", std::get<std::string>(place), span.line, excerpt.function);
  const std::string_view line = excerpt.line;
  const size_t indent = line.find_first_not_of(" \t");
  if (indent == std::string_view::npos || line.size() > kMaxQuoteBytes) return text;
  const size_t start = std::clamp<size_t>(span.column, indent, line.size());
  const size_t end =
      span.end_line == span.line ? std::clamp<size_t>(span.end_column, start, line.size()) : line.size();
  return fmt::format("{}\n    {}\n    {}{}", text, line.substr(indent),
                     std::string(characters_in(line.substr(indent, start - indent)), ' '),
                     std::string(std::max<size_t>(characters_in(line.substr(start, end - start)), 1), '^'));
}

}  // namespace

std::string render(Host& host, std::string_view message, const std::vector<ir::Span>& spans) {
  std::string text(message);
  for (size_t index = 0; index < spans.size(); ++index) {
    // Of a deep recursion, the innermost calls and the kernel's own line say enough.
    const bool skipped = index + 1 >= kMaxQuotes && index + 1 < spans.size();
    if (skipped || spans[index].line == 0) continue;
    text += fmt::format("\n  {}{}", index == 0 ? "" : "called from ", quote(host, spans[index]));
  }
  return text;
}

std::string show(const ir::Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string_view show(ir::DType dtype) {
  constexpr std::array<std::string_view, ir::kDTypeNames.size()> kNames{
      "void", "bool", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<size_t>(dtype));
}

}  // namespace vicinal::frontend
