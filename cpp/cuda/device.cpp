#include "cuda/device.h"

#include <fmt/format.h>

#include <stdexcept>

#include "support/error.h"

namespace vicinal::cuda {
namespace {

constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

}  // namespace

Device::Device(const std::string& driver_path, int index, const std::string& nvrtc_path)
    : driver_(driver_path),
      device_(find(index)),
      target_(nvrtc_path, architecture()),
      push_(driver_.function<int(void*)>("cuCtxPushCurrent_v2")),
      pop_(driver_.function<int(void**)>("cuCtxPopCurrent_v2")),
      launch_(driver_.function<std::remove_pointer_t<decltype(launch_)>>("cuLaunchKernel")) {
  call("cuDevicePrimaryCtxRetain", &context_, device_);
}

int Device::find(int index) const {
  call("cuInit", 0U);
  int device = 0;
  call("cuDeviceGet", &device, index);
  return device;
}

std::string Device::architecture() const {
  int major = 0;
  int minor = 0;
  call("cuDeviceGetAttribute", &major, kComputeCapabilityMajor, device_);
  call("cuDeviceGetAttribute", &minor, kComputeCapabilityMinor, device_);
  return fmt::format("sm_{}{}", major, minor);
}

void Device::check(int status, const char* name) const {
  if (status == 0) return;
  const char* error = nullptr;
  driver_.call("cuGetErrorName", status, &error);
  throw std::runtime_error(
      fmt::format("{} failed with {} ({})", name, error != nullptr ? error : "an error", status));
}

Device::Loaded Device::load(const std::string& source, const DiskCache& cache) {
  const Cubin cubin = target_.compile(source, cache);
  const std::scoped_lock lock(mutex_);
  Module& module = modules_[cubin.bytes];
  if (module == nullptr) {
    const Current current(*this);
    call("cuModuleLoadData", &module, cubin.bytes.data());
  }
  return {module, cubin.is_from_cache};
}

Entry Device::entry(Module module, const std::string& name) const {
  const Current current(*this);
  Entry entry = nullptr;
  call("cuModuleGetFunction", &entry, module, name.c_str());
  return entry;
}

Device::Current::Current(const Device& device) : device_(device) {
  device.check(device.push_(device.context_), "cuCtxPushCurrent");
}

Device::Current::~Current() {
  void* popped = nullptr;
  device_.pop_(&popped);
}

void Device::Current::launch(Entry entry, Grid grid, Stream stream, Words arguments) const {
  if (grid.blocks == 0) return;
  ensure(grid.blocks <= INT32_MAX, "a grid is too large");
  std::vector<void*> addresses;
  for (Word& argument : arguments) addresses.push_back(&argument);
  device_.check(
      device_.launch_(entry, grid.blocks, 1, 1, grid.threads, 1, 1, 0, stream, addresses.data(), nullptr),
      "cuLaunchKernel");
}

}  // namespace vicinal::cuda
