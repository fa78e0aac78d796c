// Lets the host stop a long call, as for Ctrl-C. It decides only whether work goes on, never how it is cut.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace vicinal::runtime {

/// Belongs to one call, and is made by the calling thread.
class Interruption {
 public:
  /// Throws to stop the call.
  using Check = void (*)();

  explicit Interruption(Check check);

  /// Any thread may ask, between pieces of work. The calling one runs the check when it is due.
  bool stops();
  /// In the calling thread, goes on checking while other threads are `working`, if the call is a long one.
  void wait_for(const std::atomic<int>& working);
  /// Throws what the check threw, if anything. No exception may leave an OpenMP region, so call it after one.
  void rethrow() const;

  bool has_stopped() const { return has_stopped_.load(std::memory_order_relaxed); }

 private:
  Check check_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::nanoseconds due_;
  bool is_long_ = false;
  std::exception_ptr thrown_;
  std::atomic<bool> has_stopped_ = false;
};

}  // namespace vicinal::runtime
