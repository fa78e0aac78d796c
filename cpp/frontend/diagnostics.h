// Any part of the frontend may refuse a kernel without knowing where in the source it is. The evaluator
// knows, and `trace` puts the two together.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/host.h"

namespace vicinal::frontend {

/// What is wrong, then what to write instead.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(fmt::format(format, std::forward<Args>(args)...));
}

/// The message, then the quoted source of each span: the fault first, and the calls that led to it.
std::string render(Host& host, std::string_view message, const std::vector<ir::Span>& spans);

/// As in `[8, 16]`.
std::string show(const ir::Shape& shape);
/// PyTorch's name for it, as in `float32`.
std::string_view show(ir::DType dtype);
inline constexpr std::string_view kDTypesInWords =
    "float16, bfloat16, float32, float64, int32, int64 and bool";

}  // namespace vicinal::frontend
