#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/index_array.h"

namespace vicinal::sampling {

/// Numbers ids in the order in which they first appear, in time and memory that follow their count.
class Numbering {
 public:
  static constexpr int32_t kAbsent = -1;

  /// Ids are in [0, universe).
  explicit Numbering(int64_t universe) : universe_(universe) {}

  /// Gives the next numbers to `first`, and makes room for `more` calls of `add`. Repeats in `first`
  /// take up a number each, and their id is known by the lowest.
  void reserve(int64_t more, std::span<const int64_t> first = {});

  /// The id's number, which is the next one if it has none yet.
  int32_t add(int64_t id) {
    // Without a branch, since whether an id is new is a toss-up.
    int32_t& slot = slots_.data()[slot_of(id)];
    const auto is_new = static_cast<int32_t>(slot == kAbsent);
    const int32_t number = slot + ((size_ - kAbsent) & -is_new);
    ids_.data()[size_] = id;
    size_ += is_new;
    return slot = number;
  }
  int32_t find(int64_t id) const { return slots_.view()[slot_of(id)]; }

  /// By number.
  std::span<const int64_t> ids() const { return ids_.view().first(size_); }

 private:
  uint64_t slot_of(int64_t id) const {
    if (is_direct_) return id;
    const std::span<const int32_t> slots = slots_.view();
    uint64_t slot = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15 >> shift_;
    while (slots[slot] != kAbsent && ids_.view()[slots[slot]] != id) slot = (slot + 1) & (slots.size() - 1);
    return slot;
  }

  int64_t universe_;
  /// Whether each id of the universe has a slot. Otherwise the slots are a hash table.
  bool is_direct_ = false;
  unsigned shift_ = 0;
  int32_t size_ = 0;
  graph::IndexArray slots_;
  graph::IdArray ids_;
};

}  // namespace vicinal::sampling
