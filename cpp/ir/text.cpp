#include "ir/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <stdexcept>

#include "ir/verify.h"
#include "support/error.h"

namespace vicinal::ir {
namespace {

std::string names_of(const Values& values) {
  return values.empty() ? "" : fmt::format(" %{}", fmt::join(values, ", %"));
}

bool holds_number(const Node& node) { return node.op == Op::Const && is_float(node.type.dtype); }

/// Reads the words and punctuation of one line.
class LineReader {
 public:
  explicit LineReader(std::string_view line) : rest_(line.substr(0, line.find('#'))) {}

  bool done() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" ,"), rest_.size()));
    return rest_.empty();
  }

  bool take(char symbol) {
    if (done() || rest_.front() != symbol) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view word() {
    done();
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" ,%={}[]:@"));
    rest_.remove_prefix(found.size());
    return found;
  }

 private:
  std::string_view rest_;
};

template <typename Number>
Number number_from(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end())
    throw std::invalid_argument(fmt::format("bad number '{}'", word));
  return number;
}

template <typename Enum, typename Table, typename Name = std::identity>
Enum lookup(const Table& table, std::string_view word, Name name = {}) {
  const auto found = std::ranges::find(table, word, name);
  if (found == table.end()) throw std::invalid_argument(fmt::format("unknown word '{}'", word));
  return static_cast<Enum>(found - table.begin());
}

Domain domain_from(std::string_view word) {
  const std::string_view prefix = kDomainNames.back();
  if (!word.starts_with(prefix)) return lookup<Domain>(kDomainNames, word);
  const int number = number_from<uint8_t>(word.substr(prefix.size()));
  if (number >= kMaxTables) throw std::invalid_argument("too many tables");
  return table(number);
}

class Parser {
 public:
  void read_line(LineReader line) {
    if (line.done()) return;
    std::optional<std::string_view> name;
    if (line.take('%')) {
      name = line.word();
      if (!line.take('=')) throw std::invalid_argument("expected '='");
    }
    if (const std::string_view op = line.word(); op == "return") {
      function_.outputs = read_values(line);
    } else {
      Node node = read_node(lookup<Op>(kOps, op, &OpInfo::name), line);
      check_node(function_, node);
      if (name && !names_.emplace(*name, function_.size()).second) {
        throw std::invalid_argument(fmt::format("%{} is defined twice", *name));
      }
      function_.nodes.push_back(std::move(node));
    }
    if (!line.done()) throw std::invalid_argument("unexpected text at the end");
  }

  Function finish() { return std::move(function_); }

 private:
  Values read_values(LineReader& line) const {
    Values values;
    while (line.take('%')) {
      const std::string_view name = line.word();
      const auto found = names_.find(name);
      if (found == names_.end()) throw std::invalid_argument(fmt::format("%{} is not defined", name));
      values.push_back(found->second);
    }
    return values;
  }

  static Type read_type(LineReader& line) {
    Type type{lookup<DType>(kDTypeNames, line.word())};
    if (line.take('[')) {
      while (!line.take(']')) type.shape.push_back(number_from<uint32_t>(line.word()));
    }
    if (line.take('@')) type.domain = domain_from(line.word());
    return type;
  }

  Node read_node(Op op, LineReader& line) const {
    Node node{.op = op, .map = lookup<Map>(kMapNames, line.word())};
    node.args = read_values(line);
    std::vector<std::string_view> numbers;
    if (line.take('{')) {
      while (!line.take('}')) {
        numbers.push_back(line.word());
        if (numbers.back().empty()) throw std::invalid_argument("expected '}'");
      }
    }
    if (line.take(':')) node.type = read_type(line);
    for (const std::string_view number : numbers) {
      if (!holds_number(node)) {
        node.ints.push_back(number_from<int64_t>(number));
      } else {
        node.number =
            node.type.dtype == DType::F32 ? number_from<float>(number) : number_from<double>(number);
      }
    }
    return node;
  }

  Function function_;
  std::map<std::string_view, Value> names_;
};

}  // namespace

std::string to_string(const Node& node) {
  std::string text(info(node.op).name);
  if (node.map != Map::None) text += fmt::format(" {}", name_of(node.map));
  text += names_of(node.args);
  if (holds_number(node)) {
    text += node.type.dtype == DType::F32 ? fmt::format(" {{{}}}", static_cast<float>(node.number))
                                          : fmt::format(" {{{}}}", node.number);
  }
  if (!node.ints.empty()) text += fmt::format(" {{{}}}", fmt::join(node.ints, ", "));
  if (node.type.dtype != DType::Void) text += " : " + to_string(node.type);
  return text;
}

std::string to_string(const Function& function) {
  std::string text;
  size_t depth = 0;
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (node.op == Op::End && depth > 0) --depth;
    text.append(2 * depth, ' ');
    if (has(node.op, kOpens)) ++depth;
    if (node.type.dtype != DType::Void) text += fmt::format("%{} = ", value);
    text += to_string(node) + "\n";
  }
  if (!function.outputs.empty()) text += "return" + names_of(function.outputs) + "\n";
  return text;
}

Function parse(std::string_view text) {
  Parser parser;
  int number = 0;
  for (const auto line : std::views::split(text, '\n')) {
    ++number;
    try {
      parser.read_line(LineReader({line.begin(), line.end()}));
    } catch (const std::logic_error& error) {
      throw std::invalid_argument(fmt::format("line {}: {}", number, error.what()));
    }
  }
  return parser.finish();
}

}  // namespace vicinal::ir
