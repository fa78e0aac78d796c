#include "cuda/executable.h"

#include <algorithm>
#include <map>

#include "codegen/cuda/emit.h"
#include "ir/builder.h"
#include "support/error.h"
#include "support/integers.h"

namespace vicinal::cuda {
namespace {

using ir::Op;
using lower::Parameter;

/// Enough to fill a large GPU. It is not asked of the device, so that sums have one order on all of them.
constexpr int64_t kResidentThreads = 1 << 18;
/// Of the scratch memory and the partial sums of all groups.
constexpr int64_t kMostGroupBytes = 1 << 27;

class StageRun {
 public:
  StageRun(const Executable& executable, size_t stage, const plan::Extents& extents,
           std::span<void* const> buffers, Host& host, const Queue& queue)
      : stage_(executable.plan.stages[stage]),
        steps_(executable.steps[stage]),
        totals_(executable.totals),
        extents_(extents),
        buffers_(buffers),
        host_(host),
        queue_(queue) {
    const plan::Walk& walk = stage_.walk;
    const int64_t points = extents.of(walk.domain);
    if (walk.map == ir::Map::Key) {
      // Rows of an empty table are read as zeros, so its edges are still visited.
      swept_ = host.grouped_by_key(stage_.reads[stage_.body[walk.key].ints[0]], std::max<int64_t>(points, 1));
    } else if (walk.is_traversal()) {
      swept_ = host.grouped_by(walk.map);
    } else {
      for (int64_t point = 0; point < points; point += kChunkRows) swept_.cuts.push_back({point, point});
      swept_.cuts.push_back({points, points});
    }
    std::vector<Cut>& cuts = swept_.cuts;
    if (steps_.size() == 1 && cuts.size() > 2) cuts = {cuts.front(), cuts.back()};
    for (size_t chunk = 1; chunk < cuts.size(); ++chunk) {
      most_.point = std::max(most_.point, cuts[chunk].point - cuts[chunk - 1].point);
      most_.position = std::max(most_.position, cuts[chunk].position - cuts[chunk - 1].position);
      most_.share = std::max(most_.share, cuts[chunk].share - cuts[chunk - 1].share);
    }
  }

  void run() {
    // A graph without vertices still makes one chunk, which sets the shared sums.
    for (size_t chunk = 0; chunk == 0 || chunk + 1 < swept_.cuts.size(); ++chunk) {
      begin_ = swept_.cuts[chunk];
      end_ = swept_.cuts[std::min(chunk + 1, swept_.cuts.size() - 1)];
      for (const auto& step : steps_) std::visit([&](const auto& each) { launch(each); }, step);
    }
    for (const auto& [slot, parts] : partials_)
      totals_->finish(queue_, parts, buffer(stage_.writes[slot]), result_of(slot).type.dtype);
  }

 private:
  Word buffer(size_t index) const { return reinterpret_cast<Word>(buffers_[index]); }
  const ir::Node& result_of(int64_t slot) const { return stage_.body[stage_.body.outputs[slot]]; }

  const Adjacency& adjacency(ir::Map map) {
    if (map == stage_.walk.map) return swept_;
    if (!others_.contains(map)) others_[map] = host_.grouped_by(map);
    return others_[map];
  }

  /// The same memory serves each chunk in turn.
  Word allocated(const void* owner, Op kind, int64_t number, int64_t bytes) {
    const auto [entry, is_new] = allocations_.try_emplace({owner, kind, number});
    if (is_new) entry->second = host_.allocate(bytes);
    return entry->second;
  }

  Word partial(const ir::Node& array, int64_t rows) {
    const int64_t slot = array.ints[0];
    if (!partials_.contains(slot)) {
      const Parts parts{host_.allocate(rows * array.type.row_bytes()), rows, array.type.elements(),
                        combiner_of(result_of(slot).op)};
      totals_->begin(queue_, partials_.emplace(slot, parts).first->second);
    }
    return partials_.at(slot).address;
  }

  Word address_of(const ir::Node& array, const Kernel* kernel = nullptr) {
    const int64_t row = array.type.row_bytes();
    switch (array.op) {
      case Op::Input: return buffer(stage_.reads[array.ints[0]]);
      case Op::Output: return buffer(stage_.writes[array.ints[0]]);
      case Op::Offsets: return adjacency(array.map).offsets;
      case Op::Neighbors: return adjacency(array.map).neighbors;
      case Op::EdgeIds: return adjacency(array.map).edge_ids;
      case Op::Shares: return swept_.shares;
      case Op::Endpoints: return host_.endpoints(array.map);
      case Op::Block:
        return allocated(nullptr, array.op, array.ints[0],
                         row * (array.map == ir::Map::None ? most_.point : most_.position));
      case Op::Stash: return allocated(kernel, array.op, array.ints[0], row * most_.position);
      case Op::Exchange: return allocated(kernel, array.op, array.ints[0], row * most_.share);
      case Op::Partial: return partial(array, groups_for(*kernel, most_.point + most_.share));
      default: internal_error("a kernel takes an unknown array");
    }
  }

  /// One for each item, which lets the hardware balance them, unless each needs memory of its own.
  static int64_t groups_for(const Kernel& kernel, int64_t items) {
    int64_t bytes = kernel.scratch_bytes;
    for (const ir::Node& array : kernel.arrays) bytes += array.op == Op::Partial ? array.type.row_bytes() : 0;
    const int64_t most = bytes == 0 ? INT32_MAX / kernel.lanes
                                    : std::min(kResidentThreads / kernel.lanes, kMostGroupBytes / bytes);
    const int64_t in_block = std::max<int64_t>(kBlockThreads / kernel.lanes, 1);
    return divided_up(std::min(items, std::max<int64_t>(most, 1)), in_block) * in_block;
  }

  void launch(const Kernel& kernel) {
    Words arrays;
    for (const ir::Node& array : kernel.arrays) arrays.push_back(address_of(array, &kernel));
    const int64_t scratch = kernel.scratch_bytes * groups_for(kernel, most_.point + most_.share);
    arrays.push_back(allocated(&kernel, Op::Scratch, 0, scratch));

    const int64_t shares = kernel.phases == 0 ? 0 : end_.share - begin_.share;
    for (int64_t phase = 0; phase < (shares == 0 ? 1 : kernel.phases); ++phase) {
      const int64_t groups = groups_for(kernel, shares + (phase == 0 ? end_.point - begin_.point : 0));
      Words arguments = arrays;
      for (const ir::Node& scalar : kernel.scalars) arguments.push_back(value_of(scalar, phase, groups));
      queue_.launch(kernel.entry, {groups * kernel.lanes / kBlockThreads, kBlockThreads},
                    std::move(arguments));
    }
  }

  Word value_of(const ir::Node& scalar, int64_t phase, int64_t groups) const {
    if (scalar.op == Op::Extent) return extents_.of(ir::table(static_cast<int>(scalar.ints[0])));
    switch (static_cast<Parameter>(scalar.ints[0])) {
      case Parameter::Begin: return begin_.point;
      case Parameter::End: return end_.point;
      case Parameter::Phase: return phase;
      case Parameter::FirstShare: return begin_.share;
      case Parameter::Shares: return end_.share - begin_.share;
      case Parameter::Groups: return groups;
      default: internal_error("a kernel takes an unknown parameter");
    }
  }

  /// A block holds just the chunk's rows, and a buffer those of all points.
  Word rows_of(const ir::Node& array) {
    return address_of(array) + (array.op == Op::Block ? 0 : begin_.point * array.type.row_bytes());
  }

  void launch(const Product& product) {
    const auto& [op, result, left, right, is_by_key] = product.arrays();
    Rows rows{end_.position - begin_.position};
    if (is_by_key) rows = {rows.count, swept_.offsets, swept_.neighbors};
    if (op == Op::Multiply) {
      product.multiply(queue_, rows_of(result), rows_of(left), address_of(right), rows);
      return;
    }
    const int64_t splits = product.splits_for(most_.position);
    const int64_t split_edges = rows.count / splits + 1;
    if (result.op == Op::Partial) {
      product.add_outer(queue_, partial(result, splits), rows_of(left), rows_of(right), rows, split_edges);
      return;
    }
    const int64_t width = result.type.elements();
    const int64_t count = end_.point + splits;
    const Parts parts{host_.allocate(count * width * bytes_of(ir::DType::F64)),
                      count,
                      width,
                      Op::Add,
                      end_.point,
                      swept_.offsets,
                      split_edges};
    totals_->begin(queue_, parts);
    product.add_outer(queue_, parts.address, rows_of(left), rows_of(right), rows, split_edges);
    totals_->finish(queue_, parts, address_of(result), result.type.dtype);
  }

  const plan::Stage& stage_;
  const Steps& steps_;
  const std::optional<Totals>& totals_;
  const plan::Extents& extents_;
  std::span<void* const> buffers_;
  Host& host_;
  const Queue& queue_;
  /// Without a traversal it has only cuts, whose positions are the points.
  Adjacency swept_;
  std::map<ir::Map, Adjacency> others_;
  /// The chunk being run, and the most of each thing that any chunk has.
  Cut begin_;
  Cut end_;
  Cut most_;
  std::map<std::tuple<const void*, Op, int64_t>, Word> allocations_;
  std::map<int64_t, Parts> partials_;
};

}  // namespace

void Executable::run(const plan::Extents& extents, std::span<void* const> buffers, Host& host) const {
  const Device::Current current(*device);
  const Queue queue{current, host.stream()};
  for (size_t stage = 0; stage < steps.size(); ++stage) {
    StageRun(*this, stage, extents, buffers, host, queue).run();
    host.end_stage();
  }
}

}  // namespace vicinal::cuda
