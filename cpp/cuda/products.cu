// Matrix products of many rows, with one matrix for all or one for each key. Unlike a BLAS, they find the
// keys' rows on the device, and sum each element in one order wherever its row lies, so that backward
// recomputes forward's bits. Defined before this text are `Real`, `kTile`, and `kVector`, which divides the
// length of every row.

constexpr int kSide = 16;  // a block is kSide × kSide threads
constexpr int kThreads = kSide * kSide;
constexpr int kEach = kTile / kSide;         // and each has kEach × kEach sums,
constexpr int kRun = kEach < 4 ? kEach : 4;  // from runs of lines that one access to a panel reaches
constexpr int kDepth = 1024 / kTile;

template <int N>
struct alignas(sizeof(Real) * N < 16 ? sizeof(Real) * N : 16) Reals {
  Real at[N];
};

struct alignas(16) Panel {
  Real at[kDepth][kTile + 4];
};

// A matrix of `lines` by the product's depth, and zeros around it. In memory, its rows are either the lines
// or the steps along them. Each thread carries a piece of every panel, in registers while the last is in use.
template <bool kRowsAreLines>
struct Operand {
  static constexpr int kAcross = (kRowsAreLines ? kDepth : kTile) / kVector;
  static constexpr int kPieces = kDepth * kTile / kVector / kThreads;

  const Real* at;
  long long stride;
  int lines;
  Reals<kVector> pieces[kPieces];

  __device__ Operand(const Real* at, long long stride, long long lines)
      : at(at), stride(stride), lines(lines < kTile ? lines : kTile) {}

  __device__ static int row_of(int piece) { return (piece * kThreads + threadIdx.x) / kAcross; }
  __device__ static int column() { return threadIdx.x % kAcross * kVector; }

  __device__ __forceinline__ void fetch(int steps_left) {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const int row = row_of(piece);
      const bool is_inside =
          kRowsAreLines ? row < lines && column() < steps_left : row < steps_left && column() < lines;
      pieces[piece] = is_inside ? *(const Reals<kVector>*)&at[row * stride + column()] : Reals<kVector>{};
    }
    at += kRowsAreLines ? kDepth : kDepth * stride;
  }

  __device__ __forceinline__ void put(Panel& panel) const {
#pragma unroll
    for (int index = 0; index < kPieces * kVector; ++index) {
      const int row = row_of(index / kVector);
      const int place = column() + index % kVector;
      (kRowsAreLines ? panel.at[place][row] : panel.at[row][place]) =
          pieces[index / kVector].at[index % kVector];
    }
  }
};

// The line that a thread's sum number `index` is on. Neighbours take adjacent runs, in different banks.
__device__ __forceinline__ int line_of(int thread, int index) {
  return (index / kRun * kSide + thread) * kRun + index % kRun;
}

__device__ __forceinline__ float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
__device__ __forceinline__ double multiply_add(double a, double b, double c) { return fma(a, b, c); }

// The tile of products between the lines of `a` and those of `b`, whose rows are `width` apart in `result`.
template <bool kAdds, typename Result, typename Left>
__device__ __forceinline__ void multiply_tile(Result* result, long long width, Left a, Operand<false> b,
                                              int depth) {
  __shared__ Panel left[2], right[2];
  const int down = threadIdx.x / kSide;
  const int across = threadIdx.x % kSide;
  Real sums[kEach][kEach] = {};
  a.fetch(depth);
  b.fetch(depth);
  __syncthreads();
  for (int turn = 0; depth > 0; turn ^= 1) {
    a.put(left[turn]);
    b.put(right[turn]);
    __syncthreads();
    depth -= kDepth;
    a.fetch(depth);
    b.fetch(depth);
#pragma unroll
    for (int step = 0; step < kDepth; ++step) {
#pragma unroll
      for (int index = 0; index < kEach * kEach; ++index) {
        Real& sum = sums[index / kEach][index % kEach];
        sum = multiply_add(left[turn].at[step][line_of(down, index / kEach)],
                           right[turn].at[step][line_of(across, index % kEach)], sum);
      }
    }
  }
  constexpr int kStored = kVector < kRun ? kVector : kRun;
  struct alignas(sizeof(Result) * kStored < 16 ? sizeof(Result) * kStored : 16) Results {
    Result at[kStored];
  };
#pragma unroll
  for (int index = 0; index < kEach * kEach; index += kStored) {
    const int row = line_of(down, index / kEach);
    const int column = line_of(across, index % kEach);
    if (row >= a.lines || column >= b.lines) continue;
    Results& place = *(Results*)&result[row * width + column];
    Results totals = kAdds ? place : Results{};
#pragma unroll
    for (int offset = 0; offset < kStored; ++offset) {
      const Real sum = sums[index / kEach][index % kEach + offset];
      totals.at[offset] = kAdds ? totals.at[offset] + sum : sum;
    }
    place = totals;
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
extern "C" __global__ void __launch_bounds__(kThreads, 2)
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
    multiply_tile<false>(result + row * n + column, n, Operand<true>(a + row * k, k, end - row),
                         {matrices + key * k * n + column, n, n - column}, k);
  }
}

// The transpose of [rows, k] by [rows, n]. A block has one tile for one split of the rows, and adds it to
// part key + split, which no other split touches.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    add_outer(double* parts, const Real* a, const Real* b, long long rows, long long k, long long n,
              const int* offsets, const int* keys, long long batch, long long split_rows) {
  constexpr long long kStrip = 1024;  // rows that are summed in their own precision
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
    multiply_tile<true>(parts + ((key + split) * k + top) * n + column, n,
                        Operand<false>(a + row * k + top, k, k - top), {b + row * n + column, n, n - column},
                        end - row);
  }
}
