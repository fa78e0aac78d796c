// For libraries that link OpenMP.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "support/integers.h"
#include "support/threads.h"

namespace vicinal {

/// Calls `body(begin, end)` for each `chunk` of [0, count). If a call throws, the chunks not yet begun are
/// skipped and the exception is thrown here: it would end the process if it left an OpenMP region.
template <typename Body>
void for_each_chunk(int64_t count, int64_t chunk, int threads, const Body& body) {
  const int team = usable_threads(static_cast<int>(std::min<int64_t>(threads, divided_up(count, chunk))));
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(team)
  for (int64_t begin = 0; begin < count; begin += chunk) {
    if (has_failed.load(std::memory_order_relaxed)) continue;
    try {
      body(begin, std::min(begin + chunk, count));
    } catch (const std::exception&) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace vicinal
