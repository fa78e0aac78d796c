// What a kernel that was compiled for the host shares with the emulator. It includes nothing, since it is
// parsed again for every kernel.
#pragma once

namespace emulator {

struct Dim3 {
  unsigned x = 0, y = 0, z = 0;
};

/// CUDA's built-in variables, for the lane that is running.
struct Position {
  Dim3 thread, block, block_size, grid_size;
};

/// A module exports one of these for each `__global__` function.
struct Kernel {
  void (*run)(void** parameters);
  unsigned launch_bound;
  /// All of the module's `__shared__` arrays lie between these.
  char* shared_begin;
  char* shared_end;
};

#pragma GCC visibility push(default)

extern Position position;

/// Lanes meet only if they come from the same `line` of the source.
unsigned long long shuffle(unsigned mask, unsigned long long bits, int source, int width, int line);
void sync_warp(unsigned mask, int line);
void sync_block(int line);

float widen_half(unsigned short bits);
unsigned short round_to_half(float value);

#pragma GCC visibility pop

}  // namespace emulator
