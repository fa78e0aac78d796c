// Matrix products of many rows, with one matrix for all or one for each key. Unlike a BLAS, they find the
// keys' rows on the device, and sum each element in one order wherever its row lies, so that backward
// recomputes forward's bits. `Real` and `kTile` are defined before this text.

constexpr int kSide = 16;             // a block is kSide × kSide threads
constexpr int kEach = kTile / kSide;  // and each has kEach × kEach sums
constexpr int kDepth = 16;

// Element (line, step) is at[line * across + step * along], and zero outside `lines`.
struct Operand {
  const Real* at;
  long long lines;
  long long across;
  long long along;
};

struct alignas(16) Panel {
  Real at[kDepth][kTile + 4];
};

// Neighbouring threads read neighbouring elements.
__device__ __forceinline__ void fill(Panel& panel, const Operand& operand, long long first, long long depth) {
#pragma unroll
  for (int index = threadIdx.x; index < kDepth * kTile; index += kSide * kSide) {
    const int line = operand.across == 1 ? index % kTile : index / kDepth;
    const int step = operand.across == 1 ? index / kTile : index % kDepth;
    const bool is_inside = line < operand.lines && first + step < depth;
    panel.at[step][line] = is_inside ? operand.at[line * operand.across + (first + step) * operand.along] : 0;
  }
}

// The tile of products between the lines of `a` and those of `b`, whose rows are `width` apart in `result`.
template <typename Result>
__device__ __forceinline__ void multiply_tile(Result* result, long long width, bool adds, const Operand& a,
                                              const Operand& b, long long depth) {
  __shared__ Panel left, right;
  const int top = threadIdx.x / kSide * kEach;
  const int side = threadIdx.x % kSide * kEach;
  Real sums[kEach][kEach] = {};
  for (long long first = 0; first < depth; first += kDepth) {
    __syncthreads();
    fill(left, a, first, depth);
    fill(right, b, first, depth);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kDepth; ++step) {
#pragma unroll
      for (int index = 0; index < kEach * kEach; ++index) {
        Real& sum = sums[index / kEach][index % kEach];
        const Real x = left.at[step][top + index / kEach];
        const Real y = right.at[step][side + index % kEach];
        sum = sizeof(Real) == 4 ? static_cast<Real>(fmaf(x, y, sum))
                                : static_cast<Real>(fma(double{x}, double{y}, double{sum}));
      }
    }
  }
#pragma unroll
  for (int index = 0; index < kEach * kEach; ++index) {
    const int row = top + index / kEach;
    const int column = side + index % kEach;
    if (row >= a.lines || column >= b.lines) continue;
    const Real sum = sums[index / kEach][index % kEach];
    result[row * width + column] = adds ? result[row * width + column] + sum : sum;
  }
}

// Rows come `batch` to an edge. Without `keys` they all have key zero.
struct Runs {
  const int* offsets;
  const int* keys;
  long long batch;

  __device__ long long key_at(long long row) const { return keys ? keys[row / batch] : 0; }
  __device__ long long end_of(long long key, long long limit) const {
    return keys && offsets[key + 1] * batch < limit ? offsets[key + 1] * batch : limit;
  }
};

// [rows, k] by [k, n]. A block has one tile of the result.
extern "C" __global__ void __launch_bounds__(256)
    multiply(Real* result, const Real* a, const Real* matrices, long long rows, long long k, long long n,
             const int* offsets, const int* keys, long long batch) {
  const Runs runs{offsets, keys, batch};
  const long long tiles_across = (n + kTile - 1) / kTile;
  const long long column = blockIdx.x % tiles_across * kTile;
  const long long top = blockIdx.x / tiles_across * kTile;
  const long long limit = top + kTile < rows ? top + kTile : rows;
  for (long long row = top, end; row < limit; row = end) {
    const long long key = runs.key_at(row);
    end = runs.end_of(key, limit);
    multiply_tile(result + row * n + column, n, false, {a + row * k, end - row, k, 1},
                  {matrices + key * k * n + column, n - column, 1, n}, k);
  }
}

// The transpose of [rows, k] by [rows, n]. A block has one tile for one split of the rows, and adds it to
// part key + split, which no other split touches.
extern "C" __global__ void __launch_bounds__(256)
    add_outer(double* parts, const Real* a, const Real* b, long long rows, long long k, long long n,
              const int* offsets, const int* keys, long long batch, long long split_rows) {
  constexpr long long kStrip = 512;  // rows that are summed in their own precision
  const Runs runs{offsets, keys, batch};
  const long long tiles_across = (n + kTile - 1) / kTile;
  const long long tiles = (k + kTile - 1) / kTile * tiles_across;
  const long long split = blockIdx.x / tiles;
  const long long top = blockIdx.x % tiles / tiles_across * kTile;
  const long long column = blockIdx.x % tiles_across * kTile;
  const long long limit = (split + 1) * split_rows < rows ? (split + 1) * split_rows : rows;
  for (long long row = split * split_rows, end; row < limit; row = end) {
    const long long key = runs.key_at(row);
    end = runs.end_of(key, row + kStrip < limit ? row + kStrip : limit);
    multiply_tile(parts + ((key + split) * k + top) * n + column, n, true, {a + row * k + top, k - top, 1, k},
                  {b + row * n + column, n - column, 1, n}, end - row);
  }
}
