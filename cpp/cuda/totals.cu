// Sums over many points are made in parts, as rows of doubles, and these kernels begin and end them.

// The combiner is 0 for a sum, 1 for a maximum and 2 for a minimum.
__device__ __forceinline__ double identity(long long combiner) {
  const double infinity = __longlong_as_double(0x7ff0000000000000LL);
  return combiner == 0 ? 0 : combiner == 1 ? -infinity : infinity;
}

__device__ __forceinline__ double combine(long long combiner, double a, double b) {
  return combiner == 0 ? a + b : (combiner == 1 ? a < b : b < a) ? b : a;
}

extern "C" __global__ void __launch_bounds__(256)
    begin_parts(double* parts, long long count, long long combiner) {
  const long long index = blockIdx.x * 256LL + threadIdx.x;
  if (index < count) parts[index] = identity(combiner);
}

// A block takes `columns` columns, a power of two, and its threads share their rows in a fixed order. With
// `offsets`, there is a total for each key, whose part from split s of the edges is row key + s.
template <typename T>
__device__ void add_parts(T* totals, const double* parts, long long width, long long rows, long long combiner,
                          long long columns, const int* offsets, long long split_edges) {
  __shared__ double held[256];
  const long long blocks_across = (width + columns - 1) / columns;
  const long long key = blockIdx.x / blocks_across;
  const long long column = blockIdx.x % blocks_across * columns + threadIdx.x % columns;
  const long long begin = offsets ? key + offsets[key] / split_edges : 0;
  const long long end = offsets ? key + offsets[key + 1] / split_edges + 1 : rows;
  double total = identity(combiner);
  for (long long row = begin + threadIdx.x / columns; column < width && row < end; row += 256 / columns)
    total = combine(combiner, total, parts[row * width + column]);
  held[threadIdx.x] = total;
  for (int half = 128; half >= columns; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half)
      held[threadIdx.x] = combine(combiner, held[threadIdx.x], held[threadIdx.x + half]);
  }
  if (threadIdx.x < columns && column < width) totals[key * width + column] = held[threadIdx.x];
}

extern "C" __global__ void __launch_bounds__(256)
    add_parts_f32(float* totals, const double* parts, long long width, long long rows, long long combiner,
                  long long columns, const int* offsets, long long split_edges) {
  add_parts(totals, parts, width, rows, combiner, columns, offsets, split_edges);
}

extern "C" __global__ void __launch_bounds__(256)
    add_parts_f64(double* totals, const double* parts, long long width, long long rows, long long combiner,
                  long long columns, const int* offsets, long long split_edges) {
  add_parts(totals, parts, width, rows, combiner, columns, offsets, split_edges);
}
