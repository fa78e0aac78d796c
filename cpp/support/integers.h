#pragma once

#include <cstdint>

namespace vicinal {

constexpr int64_t divided_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace vicinal
