#include "runtime/scatter.h"

#include <algorithm>
#include <utility>

#include "passes/cost.h"
#include "support/integers.h"

namespace vicinal::runtime {
namespace {

/// In elements, for the two misses in a row: on the winner's endpoint, and then on that vertex's row.
constexpr int64_t kAhead = 32;

/// The points that a heavy row is summed over in its own precision, unless there are more such rows.
constexpr int64_t kPiece = 64;

/// One thread's columns of the result.
template <typename Real>
struct Columns {
  Real* totals;
  int64_t width;
  int64_t begin;
  int64_t end;
  std::span<const int32_t> heavy;
  /// Zeros, between calls of `add`: one for each of these columns of each heavy row.
  double* precise;

  void add(const Real* values, const int32_t* winners, int64_t points, const int32_t* endpoints,
           Interruption& interruption) const {
    const int64_t rows_ahead = divided_up(kAhead, end - begin);
    const int64_t piece = std::max(kPiece, std::ssize(heavy));
    for (int64_t point = 0; point < points; ++point) {
      const auto winners_of = [&](int64_t ahead) {
        return winners + std::min(point + ahead, points - 1) * width;
      };
      const int32_t* const far = winners_of(2 * rows_ahead);
      const int32_t* const near = winners_of(rows_ahead);
      const int32_t* const own = winners_of(0);
      for (int64_t column = begin; column < end; ++column) {
        // A vertex without edges has the winner -1.
        __builtin_prefetch(endpoints + std::max(far[column], 0));
        __builtin_prefetch(totals + endpoints[std::max(near[column], 0)] * width + column, /*for writing*/ 1);
        if (own[column] >= 0)
          totals[endpoints[own[column]] * width + column] += values[point * width + column];
      }
      if (point % piece != 0) continue;
      if (interruption.stops()) return;
      for_each_heavy([](Real& total, double& kept) { kept += std::exchange(total, 0); });
    }
    for_each_heavy([](Real& total, double& kept) { total += std::exchange(kept, 0); });
  }

  template <typename Visit>
  void for_each_heavy(const Visit& visit) const {
    double* kept = precise;
    for (const int64_t row : heavy) {
      for (int64_t column = begin; column < end; ++column) visit(totals[row * width + column], *kept++);
    }
  }
};

template <typename Real>
void scatter_as(const plan::Stage& stage, const Call& call) {
  const ir::Node& node = stage.body[stage.body.outputs[0]];
  const auto argument = [&](size_t index) {
    return call.buffers[stage.reads[stage.body[node.args[index]].ints[0]]];
  };
  const int64_t points = call.extents.of(stage.body[node.args[0]].type.domain);
  const int64_t rows = call.extents.of(node.type.domain);
  const int64_t width = node.type.elements();
  auto* const totals = static_cast<Real*>(call.buffers[stage.writes[0]]);
  const std::vector<int32_t>& heavy = call.graph.grouped_by(side_of(node.map), call.threads).heavy;

  const int64_t line = passes::kCacheLineBytes / sizeof(Real);
  const int64_t lines = divided_up(width, line);
  const int64_t parts = std::min<int64_t>(graph::threads_for_edges(points * width, call.threads), lines);
  // Allocated here, since running out of memory among the threads would end the process.
  std::vector<double> precise(heavy.size() * width);
#pragma omp parallel num_threads(std::max<int64_t>(parts, 1))
  {
#pragma omp for
    for (int64_t row = 0; row < rows; ++row) std::fill_n(totals + row * width, width, 0);
#pragma omp for
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t begin = lines * part / parts * line;
      const int64_t end = std::min(lines * (part + 1) / parts * line, width);
      const Columns<Real> columns{totals, width, begin, end, heavy, precise.data() + heavy.size() * begin};
      for (size_t index = 0; index < node.args.size(); index += 2) {
        columns.add(static_cast<const Real*>(argument(index)),
                    static_cast<const int32_t*>(argument(index + 1)), points,
                    call.graph.endpoints(side_of(node.map)).data(), call.interruption);
      }
    }
  }
}

}  // namespace

void scatter(const plan::Stage& stage, const Call& call) {
  const bool is_single = stage.body[stage.body.outputs[0]].type.dtype == ir::DType::F32;
  (is_single ? scatter_as<float> : scatter_as<double>)(stage, call);
}

}  // namespace vicinal::runtime
