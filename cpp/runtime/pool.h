// Memory for large results. Fresh pages have to be zeroed by the system, which takes a fifth as long as a
// plain sum over a graph, and training asks for the same sizes at every step.
#pragma once

#include <cstddef>
#include <list>
#include <span>

namespace vicinal::runtime {

/// Holds at most an eighth more than was once in use at the same time. Idle huge pages are marked as free for
/// the system to take back when it is short. Not thread-safe.
class Pool {
 public:
  using Block = std::span<std::byte>;
  /// Between larger blocks, `malloc` leaves gaps that it cannot reuse, of about as much again.
  static constexpr size_t kLeastBytes = size_t{1} << 20U;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { shrink_to(0); }

  /// At least `bytes`, on as many huge pages as they fill, with any contents. Throws `std::bad_alloc`.
  Block take(size_t bytes);
  void give_back(Block block);

  size_t held_bytes() const { return held_; }

 private:
  void shrink_to(size_t bytes);

  /// The most recently used first.
  std::list<Block> idle_;
  size_t held_ = 0;
  size_t in_use_ = 0;
  size_t most_in_use_ = 0;
};

}  // namespace vicinal::runtime
