// Bounds that turn a runaway kernel into a quick error. docs/limits.md lists them.
#pragma once

#include <cstdint>

namespace vicinal::frontend {

inline constexpr int kMaxSyntaxDepth = 200;
inline constexpr int kMaxCallDepth = 32;
/// Of the evaluator's own recursion, through syntax, calls and nested values together.
inline constexpr int kMaxDepth = 500;
inline constexpr int64_t kMaxSteps = 200'000;
/// In a tuple, list, dict or range, and so the trips of an unrolled loop.
inline constexpr int64_t kMaxItems = 1024;
inline constexpr int64_t kMaxNodes = 20'000;
inline constexpr int64_t kMaxRank = 12;
inline constexpr int64_t kMaxRowElements = int64_t{1} << 24;

}  // namespace vicinal::frontend
