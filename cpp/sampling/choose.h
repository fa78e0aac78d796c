// Uniform subsets by Floyd's algorithm, which makes one draw for each member however full the subset is.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <span>

#include "sampling/numbering.h"
#include "sampling/random.h"

namespace vicinal::sampling {

/// Fills `chosen` with distinct numbers below `limit`. Every subset is equally likely, but not every order.
template <std::integral Number>
void choose_distinct(Number limit, std::span<Number> chosen, Random& random) {
  constexpr Number kWordBits = 64;
  constexpr Number kFewEnoughToScan = 64;
  const auto count = static_cast<Number>(chosen.size());
  // `take` gives the drawn number if that is still free, and else the highest, which always is.
  const auto draw_all = [&](auto take) {
    for (Number index = 0; index < count; ++index) {
      const Number highest = limit - count + index;
      chosen[index] = take(static_cast<Number>(random.below(highest + 1)), highest, index);
    }
  };
  if (limit <= kWordBits) {
    draw_all([taken = uint64_t{0}](Number drawn, Number highest, Number) mutable {
      const Number number = (taken >> drawn & 1U) != 0 ? highest : drawn;
      taken |= uint64_t{1} << number;
      return number;
    });
  } else if (count <= kFewEnoughToScan) {
    // Most draws are seen to be free by their low bits alone.
    draw_all([&, low_bits = std::array<bool, 256>{}](Number drawn, Number highest, Number index) mutable {
      const bool is_taken = low_bits[drawn % 256] && std::ranges::count(chosen.first(index), drawn) > 0;
      const Number number = is_taken ? highest : drawn;
      low_bits[number % 256] = true;
      return number;
    });
  } else {
    Numbering taken(limit);
    taken.reserve(count);
    draw_all([&](Number drawn, Number highest, Number) {
      const Number number = taken.find(drawn) != Numbering::kAbsent ? highest : drawn;
      taken.add(number);
      return number;
    });
  }
}

}  // namespace vicinal::sampling
