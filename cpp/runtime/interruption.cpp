#include "runtime/interruption.h"

#include <ctime>

namespace vicinal::runtime {
namespace {

/// A check may wait some milliseconds for Python's lock, so a short call makes none.
constexpr std::chrono::milliseconds kBetweenChecks{100};
constexpr std::chrono::microseconds kNap{100};

/// Several times cheaper than `steady_clock`, and good to a few milliseconds.
std::chrono::nanoseconds coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Interruption::Interruption(Check check) : check_(check), due_(coarse_now() + kBetweenChecks) {}

bool Interruption::stops() {
  if (!has_stopped() && std::this_thread::get_id() == caller_ && coarse_now() >= due_) {
    is_long_ = true;
    try {
      check_();
    } catch (const std::exception&) {
      thrown_ = std::current_exception();
      has_stopped_ = true;
    }
    due_ = coarse_now() + kBetweenChecks;
  }
  return has_stopped();
}

void Interruption::wait_for(const std::atomic<int>& working) {
  while (is_long_ && working > 0 && !stops()) std::this_thread::sleep_for(kNap);
}

void Interruption::rethrow() const {
  if (thrown_) std::rethrow_exception(thrown_);
}

}  // namespace vicinal::runtime
