// The kernels that are the same for every program, and how each is launched.
#pragma once

#include "cuda/device.h"
#include "ir/op.h"
#include "lower/gpu/steps.h"

namespace vicinal::cuda {

/// Where launches go.
struct Queue {
  const Device::Current& device;
  Stream stream;

  void launch(Entry entry, Grid grid, Words arguments) const {
    device.launch(entry, grid, stream, std::move(arguments));
  }
};

/// The rows that a product runs on. Those of a traversal by key are sorted by it.
struct Rows {
  int64_t count = 0;
  Word offsets = 0;
  Word keys = 0;
};

/// Rows of doubles that combine to one row, or with `offsets` to one for each of `keys`.
struct Parts {
  Word address;
  int64_t rows;
  int64_t width;
  ir::Op combiner = ir::Op::Add;
  int64_t keys = 1;
  Word offsets = 0;
  int64_t split_edges = 0;
};

class Totals {
 public:
  Totals(Device& device, const DiskCache& cache);

  void begin(const Queue& queue, const Parts& parts) const;
  void finish(const Queue& queue, const Parts& parts, Word totals, ir::DType dtype) const;

 private:
  Entry begin_;
  Entry add_f32_;
  Entry add_f64_;
};

class Product {
 public:
  Product(Device& device, const DiskCache& cache, lower::gpu::Product arrays);

  const lower::gpu::Product& arrays() const { return arrays_; }

  void multiply(const Queue& queue, Word result, Word left, Word right, const Rows& rows) const;
  /// How many splits an `add_outer` of `count` rows is worth.
  int64_t splits_for(int64_t count) const;
  void add_outer(const Queue& queue, Word parts, Word left, Word right, const Rows& rows,
                 int64_t split_edges) const;

 private:
  int64_t tiles_of(int64_t length) const { return (length + tile_ - 1) / tile_; }

  lower::gpu::Product arrays_;
  /// Each of the left array's rows is `batch_` vectors of length `k_`.
  int64_t k_;
  int64_t n_;
  int64_t batch_;
  int64_t tile_;
  Entry entry_;
};

}  // namespace vicinal::cuda
