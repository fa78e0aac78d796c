#include "lanes.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <sstream>
#include <utility>
#include <vector>

namespace emulator {

Position position;

namespace {

constexpr unsigned kWarpSize = 32;
// Not a multiple of the page size, or the tops of all stacks would compete for the same cache sets.
constexpr size_t kStackBytes = (1 << 20) + 1088;

enum class State : uint8_t { Ready, InWarpCall, AtBarrier, Exited };

struct Lane {
  jmp_buf resume{};
  std::unique_ptr<char[]> stack;
  State state = State::Exited;
  int line = 0;
  unsigned mask = 0;
  unsigned source = 0;
  uint64_t offered = 0;
  uint64_t received = 0;
};

/// A lane runs until it must wait, and then hands over to any that is ready. `_longjmp` makes the switch,
/// because `swapcontext` makes a system call.
class Scheduler {
 public:
  std::optional<std::string> run(const Kernel& kernel, Dim3 grid_size, unsigned block_size,
                                 void** parameters) {
    kernel_ = &kernel;
    parameters_ = parameters;
    size_ = block_size;
    failure_.reset();
    position = {.thread = {}, .block = {}, .block_size = {block_size, 1, 1}, .grid_size = grid_size};
    std::vector<uint64_t> blocks(uint64_t{grid_size.x} * grid_size.y * grid_size.z);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), random_);
    for (const uint64_t block : blocks) {
      position.block = {static_cast<unsigned>(block % grid_size.x),
                        static_cast<unsigned>(block / grid_size.x % grid_size.y),
                        static_cast<unsigned>(block / grid_size.x / grid_size.y)};
      run_block();
      if (failure_) break;
    }
    return failure_;
  }

  uint64_t meet_in_warp(unsigned mask, uint64_t bits, unsigned source, int line) {
    const unsigned self = position.thread.x;
    if ((mask >> self % kWarpSize & 1) == 0) fail(line, "its own mask leaves it out");
    if ((mask >> source & 1) == 0) fail(line, "it reads a lane that its mask leaves out");
    Lane& lane = lanes_[self];
    lane.state = State::InWarpCall;
    lane.line = line;
    lane.mask = mask;
    lane.source = source;
    lane.offered = bits;
    waiting_[self / kWarpSize] |= 1U << self % kWarpSize;
    release_if_all_came(self / kWarpSize, mask, line);
    yield();
    return lane.received;
  }

  void meet_in_block(int line) {
    lanes_[position.thread.x].state = State::AtBarrier;
    lanes_[position.thread.x].line = line;
    yield();
  }

  /// Abandons the grid.
  [[noreturn]] void fail(int line, const char* what) {
    report(position.thread.x, line, what);
    _longjmp(host_, 1);
  }

 private:
  void run_block() {
    std::fill(kernel_->shared_begin, kernel_->shared_end, '\xff');
    waiting_.fill(0);
    ready_count_ = 0;
    for (unsigned index = 0; index < size_; ++index) {
      if (!lanes_[index].stack) start(lanes_[index]);
      make_ready(index);
    }
    // A short reach lets one group run far ahead of the others, and a long one interleaves them all.
    reach_ = std::array{2U, kWarpSize, kMaxBlockSize}[random_() % 3];
    do {
      std::shuffle(ready_.begin(), ready_.begin() + ready_count_, random_);
      if (_setjmp(host_) == 0) resume_any();
    } while (!failure_ && open_barrier());
    // Fibers that stopped inside a kernel cannot go on to another.
    if (failure_) std::ranges::for_each(lanes_, [](Lane& lane) { lane.stack.reset(); });
  }

  void start(Lane& lane) {
    lane.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
    ucontext_t context{};
    getcontext(&context);
    context.uc_stack = {.ss_sp = lane.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&context, enter, 0);
    position.thread.x = &lane - lanes_.data();
    if (_setjmp(host_) == 0) setcontext(&context);
  }

  static void enter();

  [[noreturn]] void serve() {
    Lane& lane = lanes_[position.thread.x];
    if (_setjmp(lane.resume) == 0) _longjmp(host_, 1);
    while (true) {
      kernel_->run(parameters_);
      lane.state = State::Exited;
      yield();
    }
  }

  void yield() {
    if (_setjmp(lanes_[position.thread.x].resume) == 0) resume_any();
  }

  [[noreturn]] void resume_any() {
    if (ready_count_ == 0) _longjmp(host_, 1);
    const unsigned back = static_cast<uint32_t>(random_()) % std::min(reach_, ready_count_);
    --ready_count_;
    position.thread.x = std::exchange(ready_[ready_count_ - back], ready_[ready_count_]);
    _longjmp(lanes_[position.thread.x].resume, 1);
  }

  void make_ready(unsigned index) {
    lanes_[index].state = State::Ready;
    ready_[ready_count_++] = index;
  }

  void release_if_all_came(unsigned warp, unsigned mask, int line) {
    if ((waiting_[warp] & mask) != mask) return;
    Lane* const first = &lanes_[warp * kWarpSize];
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      const Lane& lane = first[std::countr_zero(rest)];
      if (lane.mask != mask || lane.line != line) return;
    }
    waiting_[warp] &= ~mask;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      Lane& lane = first[std::countr_zero(rest)];
      lane.received = first[lane.source].offered;
      make_ready(warp * kWarpSize + std::countr_zero(rest));
    }
  }

  /// Once no lane is ready, all that have not exited must be at one barrier. Returns whether any can go on.
  bool open_barrier() {
    for (unsigned index = 0; index < size_ && !failure_; ++index) {
      const Lane& lane = lanes_[index];
      if (lane.state == State::InWarpCall) {
        report(index, lane.line, "its mask names a lane that exited or waits elsewhere");
      } else if (lane.state == State::AtBarrier) {
        if (ready_count_ > 0 && lane.line != lanes_[ready_[0]].line)
          report(index, lane.line, "other threads wait at another __syncthreads");
        make_ready(index);
      }
    }
    return !failure_ && ready_count_ > 0;
  }

  void report(unsigned thread, int line, const char* what) {
    std::ostringstream text;
    text << "line " << line << ", block (" << position.block.x << ", " << position.block.y << "), thread "
         << thread << ": " << what;
    failure_ = text.str();
  }

  const Kernel* kernel_ = nullptr;
  void** parameters_ = nullptr;
  unsigned size_ = 0;
  std::optional<std::string> failure_;

  jmp_buf host_{};
  std::array<Lane, kMaxBlockSize> lanes_;
  /// For each warp, its lanes that are in a warp call.
  std::array<unsigned, kMaxBlockSize / kWarpSize> waiting_{};
  std::array<unsigned, kMaxBlockSize> ready_{};
  unsigned ready_count_ = 0;
  /// How many of the latest ready lanes the next is chosen from.
  unsigned reach_ = 0;
  std::minstd_rand random_;
};

Scheduler scheduler;

void Scheduler::enter() { scheduler.serve(); }

/// The start of what GCC's sanitizer passes to each of its handlers.
struct SourceLocation {
  const char* file;
  int line;
};

}  // namespace

std::optional<std::string> run_grid(const Kernel& kernel, Dim3 grid_size, unsigned block_size,
                                    void** parameters) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return scheduler.run(kernel, grid_size, block_size, parameters);
}

unsigned long long shuffle(unsigned mask, unsigned long long bits, int source, int width, int line) {
  const auto lanes = static_cast<unsigned>(width);
  if (!std::has_single_bit(lanes) || lanes > kWarpSize)
    scheduler.fail(line, "a shuffle's width must be a power of two up to 32");
  const unsigned first = position.thread.x % kWarpSize & -lanes;
  return scheduler.meet_in_warp(mask, bits, first + (source & (lanes - 1)), line);
}

void sync_warp(unsigned mask, int line) {
  scheduler.meet_in_warp(mask, 0, position.thread.x % kWarpSize, line);
}

void sync_block(int line) { scheduler.meet_in_block(line); }

// Kernels are compiled with -fsanitize=alignment,bounds, and call these in place of its library.
extern "C" void __ubsan_handle_type_mismatch_v1(const SourceLocation* where, uintptr_t /*address*/) {
  scheduler.fail(where->line, "misaligned address");
}

extern "C" void __ubsan_handle_out_of_bounds(const SourceLocation* where, uintptr_t /*index*/) {
  scheduler.fail(where->line, "index outside its array");
}

}  // namespace emulator
