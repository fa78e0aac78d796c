#include "sampling/walks.h"

#include <algorithm>
#include <array>

#include "sampling/random.h"
#include "support/parallel.h"

namespace vicinal::sampling {
namespace {

/// Each step of a walk waits for two cache misses in a row, so this many walks take their steps together.
constexpr int64_t kAbreast = 64;
constexpr int32_t kNone = -1;

/// Draws the position of a walk's next edge.
class Stepper {
 public:
  Stepper(const graph::Adjacency& outgoing, const Bias& bias)
      : outgoing_(outgoing), links_(bias.links), is_biased_(bias.p != 1 || bias.q != 1) {
    const double least = std::min({bias.p, bias.q, 1.0});
    back_ = least / bias.p;
    near_ = least;
    far_ = least / bias.q;
  }

  int32_t step(int64_t before, int64_t vertex, Random& random) const {
    if (vertex == kNone) return kNone;
    const int32_t first = outgoing_.offsets[vertex];
    const int32_t degree = outgoing_.offsets[vertex + 1] - first;
    if (degree == 0) return kNone;
    const auto uniform = [&] { return first + static_cast<int32_t>(random.below(degree)); };
    if (!is_biased_ || before == kNone) return uniform();
    for (int32_t attempt = 0; attempt < degree; ++attempt) {
      const int32_t position = uniform();
      if (weighs_over(random.fraction(), before, position)) return position;
    }
    // Rejection has by now cost as much as weighing every edge does, and with extreme weights may never end.
    double total = 0;
    int32_t chosen = first;
    for (int32_t position = first; position < first + degree; ++position) {
      const double share = weight(before, position);
      total += share;
      if (random.fraction() * total < share) chosen = position;
    }
    return chosen;
  }

 private:
  /// At most 1.
  double weight(int64_t before, int32_t position) const {
    const int32_t next = outgoing_.neighbors[position];
    if (next == before) return back_;
    return links_ != nullptr && links_->contains(before, next) ? near_ : far_;
  }

  bool weighs_over(double threshold, int64_t before, int32_t position) const {
    // Searching the links is most of a step's time, and often makes no difference.
    if (outgoing_.neighbors[position] != before && (threshold < near_) == (threshold < far_))
      return threshold < far_;
    return threshold < weight(before, position);
  }

  const graph::Adjacency& outgoing_;
  const Links* links_;
  bool is_biased_;
  double back_;
  double near_;
  double far_;
};

}  // namespace

Walks random_walks(const graph::Graph& graph, std::span<const int64_t> starts, int64_t length,
                   const Bias& bias, bool keeps_edge_ids, uint64_t random_seed, int threads,
                   runtime::Interruption::Check check) {
  runtime::Interruption interruption(check);
  const graph::Adjacency& outgoing = graph.grouped_by(graph::Side::Source, threads);
  const Stepper stepper(outgoing, bias);
  const int64_t count = std::ssize(starts);
  Walks walks{graph::IdArray(count * (length + 1)), graph::IdArray(keeps_edge_ids ? count * length : 0)};
  const auto row = [&](int64_t walk) { return walks.vertices.data() + walk * (length + 1); };

  for_each_chunk(count, kAbreast, threads, [&](int64_t begin, int64_t end) {
    if (interruption.has_stopped()) return;
    std::array<Random, kAbreast> randoms;
    std::array<int32_t, kAbreast> positions{};
    for (int64_t walk = begin; walk < end; ++walk) {
      randoms[walk - begin] = Random(random_seed, walk);
      row(walk)[0] = starts[walk];
    }
    for (int64_t step = 0; step < length && !interruption.stops(); ++step) {
      for (int64_t walk = begin; walk < end; ++walk) {
        const int64_t before = step > 0 ? row(walk)[step - 1] : kNone;
        const int32_t position = stepper.step(before, row(walk)[step], randoms[walk - begin]);
        __builtin_prefetch(outgoing.neighbors.data() + std::max(position, 0));
        positions[walk - begin] = position;
      }
      for (int64_t walk = begin; walk < end; ++walk) {
        const int32_t position = positions[walk - begin];
        const int32_t next = position == kNone ? kNone : outgoing.neighbors[position];
        __builtin_prefetch(outgoing.offsets.data() + std::max(next, 0));
        row(walk)[step + 1] = next;
        if (keeps_edge_ids)
          walks.edge_ids.data()[walk * length + step] =
              position == kNone ? kNone : outgoing.edge_ids[position];
      }
    }
  });
  interruption.rethrow();
  return walks;
}

}  // namespace vicinal::sampling
