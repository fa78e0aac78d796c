#include "cuda/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "codegen/cuda/scalars.h"
#include "support/integers.h"

namespace vicinal::cuda {
namespace {

constexpr std::string_view kTotalsSource =
#include "cuda/totals.cu.inc"
    ;
constexpr std::string_view kProductsSource =
#include "cuda/products.cu.inc"
    ;

/// As the sources declare.
constexpr int64_t kThreads = 256;
constexpr int64_t kSmallTile = 32;
constexpr int64_t kLargeTile = 64;
/// About four for each multiprocessor of a large GPU.
constexpr int64_t kEnoughBlocks = 512;
constexpr int64_t kLeastSplitRows = 256;

Word code_of(ir::Op combiner) { return combiner == ir::Op::Add ? 0 : combiner == ir::Op::Max ? 1 : 2; }

}  // namespace

Totals::Totals(Device& device, const DiskCache& cache) {
  Module module = device.load(std::string(kTotalsSource), cache).module;
  begin_ = device.entry(module, "begin_parts");
  add_f32_ = device.entry(module, "add_parts_f32");
  add_f64_ = device.entry(module, "add_parts_f64");
}

void Totals::begin(const Queue& queue, const Parts& parts) const {
  const int64_t count = parts.rows * parts.width;
  queue.launch(begin_, {divided_up(count, kThreads), kThreads},
               {parts.address, count, code_of(parts.combiner)});
}

void Totals::finish(const Queue& queue, const Parts& parts, Word totals, ir::DType dtype) const {
  // Few rows for each total leave more of a block's threads for columns.
  const auto sharing = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(divided_up(parts.rows, 8 * std::max<int64_t>(parts.keys, 1))));
  const int64_t columns = std::max<int64_t>(kThreads / sharing, 1);
  queue.launch(dtype == ir::DType::F32 ? add_f32_ : add_f64_,
               {parts.keys * divided_up(parts.width, columns), kThreads},
               {totals, parts.address, parts.width, parts.rows, code_of(parts.combiner), columns,
                parts.offsets, parts.split_edges});
}

Product::Product(Device& device, const DiskCache& cache, lower::gpu::Product arrays)
    : arrays_(std::move(arrays)),
      k_(arrays_.left.type.shape.back()),
      n_(arrays_.result.type.shape.back()),
      batch_(arrays_.left.type.elements() / k_),
      tile_(n_ <= kSmallTile ? kSmallTile : kLargeTile) {
  const std::string source = fmt::format("using Real = {};\nconstexpr int kTile = {};\n{}",
                                         spell_type({arrays_.left.type.dtype}), tile_, kProductsSource);
  entry_ = device.entry(device.load(source, cache).module, std::string(info(arrays_.op).name));
}

void Product::multiply(const Queue& queue, Word result, Word left, Word right, const Rows& rows) const {
  const int64_t vectors = rows.count * batch_;
  queue.launch(entry_, {tiles_of(vectors) * tiles_of(n_), kThreads},
               {result, left, right, vectors, k_, n_, rows.offsets, rows.keys, batch_});
}

int64_t Product::splits_for(int64_t count) const {
  return std::clamp<int64_t>(count * batch_ / kLeastSplitRows, 1,
                             divided_up(kEnoughBlocks, tiles_of(k_) * tiles_of(n_)));
}

void Product::add_outer(const Queue& queue, Word parts, Word left, Word right, const Rows& rows,
                        int64_t split_edges) const {
  queue.launch(entry_, {divided_up(rows.count, split_edges) * tiles_of(k_) * tiles_of(n_), kThreads},
               {parts, left, right, rows.count * batch_, k_, n_, rows.offsets, rows.keys, batch_,
                split_edges * batch_});
}

}  // namespace vicinal::cuda
