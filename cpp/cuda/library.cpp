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
/// About two for each multiprocessor of a large GPU, which is as many as run at once.
constexpr int64_t kEnoughBlocks = 256;
constexpr int64_t kLeastSplitRows = 256;

/// A larger tile does more arithmetic for each element that it loads, but also on what it is padded with.
int64_t tile_for(int64_t length, ir::DType dtype) {
  if (length <= 32) return 32;
  const bool fills_largest = divided_up(length, 64) % 2 == 0 || length > 512;
  return dtype == ir::DType::F32 && fills_largest ? 128 : 64;
}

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
      tile_(tile_for(arrays_.op == ir::Op::Multiply ? n_ : std::min(k_, n_), arrays_.left.type.dtype)) {
  const std::string source = fmt::format(
      "using Real = {};\nconstexpr int kTile = {};\nconstexpr int kVector = {};\n{}",
      spell_type({arrays_.left.type.dtype}), tile_, k_ % 4 == 0 && n_ % 4 == 0 ? 4 : 1, kProductsSource);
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
