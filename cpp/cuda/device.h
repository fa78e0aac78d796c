// One GPU, through the Driver API. Its context is the primary one, which is PyTorch's too.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "codegen/cuda/nvrtc.h"

namespace vicinal::cuda {

/// The driver's handles.
using Module = struct OpaqueModule*;
using Entry = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;

/// A pointer or an integer: each parameter of each kernel has 64 bits.
using Word = int64_t;
using Words = std::vector<Word>;

struct Grid {
  int64_t blocks;
  int64_t threads;
};

/// Every failure of the driver throws `std::runtime_error`, with the call and the driver's name for it.
class Device {
 public:
  Device(const std::string& driver_path, int index, const std::string& nvrtc_path);

  const Target& target() const { return target_; }

  struct Loaded {
    Module module;
    bool is_from_cache;
  };
  /// A module is never unloaded, since a captured graph may launch its kernels for ever.
  Loaded load(const std::string& source, const DiskCache& cache);
  Entry entry(Module module, const std::string& name) const;

  /// Makes the device's context this thread's, until it is destroyed.
  class Current {
   public:
    explicit Current(const Device& device);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

    /// Does not wait. An empty grid is no launch.
    void launch(Entry entry, Grid grid, Stream stream, Words arguments) const;

   private:
    const Device& device_;
  };

 private:
  template <typename... Args>
  void call(const char* name, Args... args) const {
    check(driver_.call(name, args...), name);
  }
  void check(int status, const char* name) const;
  int find(int index) const;
  std::string architecture() const;

  SharedLibrary driver_;
  int device_;
  Target target_;
  void* context_ = nullptr;
  // Looked up once, since every call uses them.
  int (*push_)(void*);
  int (*pop_)(void**);
  int (*launch_)(Entry, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**,
                 void**);
  std::mutex mutex_;
  /// By their machine code, so that compiling the same kernel again takes no more of the device's memory.
  std::map<std::string, Module> modules_;
};

}  // namespace vicinal::cuda
