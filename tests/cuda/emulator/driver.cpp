// A stand-in for the CUDA driver, with two devices whose memory is the host's. It refuses what the real one
// does, and a launch has finished when it returns.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "image.h"
#include "lanes.h"

namespace {

// NOLINTNEXTLINE(performance-enum-size): it is an int in the driver's interface
enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kLaunchFailed = 719,
};

const std::map<Result, std::string> kNames{
    {kSuccess, "CUDA_SUCCESS"},
    {kInvalidValue, "CUDA_ERROR_INVALID_VALUE"},
    {kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED"},
    {kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
    {kInvalidImage, "CUDA_ERROR_INVALID_IMAGE"},
    {kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
    {kNoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
    {kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE"},
    {kNotFound, "CUDA_ERROR_NOT_FOUND"},
    {kLaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"},
};

constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr unsigned kMaxGridHeight = 65535;

/// A device and its primary context.
struct Context {
  int major;
  int minor;
};

struct Module {
  const Context* context;
  void* library;
};

struct Function {
  const Context* context;
  const emulator::Kernel* kernel;
  std::string name;
};

/// Compiles the source for the host, and returns the library's `dlopen` handle, or null.
using Load = void* (*)(const char* source);
using Observe = void (*)(int device, const char* name, void* stream, unsigned blocks, unsigned threads);

std::array<Context, 2> contexts{{{9, 0}, {8, 0}}};
std::atomic<bool> is_initialized = false;
Load load = nullptr;
Observe observe = nullptr;
thread_local std::vector<Context*> context_stack;
thread_local std::pair<Result, std::string> last_error;

/// Keeps the reason, which `cuGetErrorName` adds to the name so that a failing test shows it.
Result refuse(Result result, const std::string& reason) {
  last_error = {result, kNames.at(result) + " (" + reason + ")"};
  return result;
}

Result check_device(int device) {
  if (!is_initialized) return refuse(kNotInitialized, "cuInit comes first");
  return device >= 0 && device < std::ssize(contexts) ? kSuccess : refuse(kInvalidDevice, "no such device");
}

Result check_context(const Context* owner = nullptr) {
  if (context_stack.empty()) return refuse(kInvalidContext, "this thread has no current context");
  if (owner != nullptr && owner != context_stack.back())
    return refuse(kInvalidHandle, "it belongs to another context");
  return kSuccess;
}

}  // namespace

extern "C" {

void emulator_connect(Load loader, Observe observer) {
  load = loader;
  observe = observer;
}

int emulator_context_depth() { return static_cast<int>(context_stack.size()); }

Result cuInit(unsigned flags) {
  if (flags != 0) return refuse(kInvalidValue, "flags must be zero");
  is_initialized = true;
  return kSuccess;
}

Result cuGetErrorName(Result result, const char** name) {
  *name = nullptr;
  if (!kNames.contains(result)) return kInvalidValue;
  *name = (result != kSuccess && result == last_error.first ? last_error.second : kNames.at(result)).c_str();
  return kSuccess;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (const Result result = check_device(device)) return result;
  if (attribute != kCapabilityMajor && attribute != kCapabilityMinor)
    return refuse(kInvalidValue, "the emulator lacks this attribute");
  *value = attribute == kCapabilityMajor ? contexts[device].major : contexts[device].minor;
  return kSuccess;
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  if (const Result result = check_device(device)) return result;
  *context = &contexts[device];
  return kSuccess;
}

Result cuCtxPushCurrent_v2(Context* context) {
  if (context != &contexts.front() && context != &contexts.back())
    return refuse(kInvalidContext, "not a context");
  context_stack.push_back(context);
  return kSuccess;
}

Result cuCtxPopCurrent_v2(Context** context) {
  if (const Result result = check_context()) return result;
  if (context != nullptr) *context = context_stack.back();
  context_stack.pop_back();
  return kSuccess;
}

Result cuModuleLoadData(Module** module, const char* image) {
  if (const Result result = check_context()) return result;
  const Context* context = context_stack.back();
  const std::string_view text(image);
  if (!text.starts_with(emulator::kImageMark)) return refuse(kInvalidImage, "not a cubin of the emulator");
  const std::string heading =
      std::string(emulator::kImageMark) + "sm_" + std::to_string(context->major * 10 + context->minor) + '\n';
  if (!text.starts_with(heading)) return refuse(kNoBinaryForGpu, "the cubin is for another architecture");
  void* const library = load(image + heading.size());
  if (library == nullptr) return refuse(kInvalidImage, "the host compiler refused the source");
  *module = new Module{context, library};
  return kSuccess;
}

Result cuModuleGetFunction(Function** function, const Module* module, const char* name) {
  if (module == nullptr) return refuse(kInvalidHandle, "not a module");
  if (const Result result = check_context(module->context)) return result;
  const void* kernel = dlsym(module->library, (std::string("emulated_") + name).c_str());
  if (kernel == nullptr) return refuse(kNotFound, name);
  *function = new Function{module->context, static_cast<const emulator::Kernel*>(kernel), name};
  return kSuccess;
}

Result cuLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      void* stream, void** parameters, void** extra) {
  if (function == nullptr) return refuse(kInvalidHandle, "not a function");
  if (const Result result = check_context(function->context)) return result;
  if (grid_x == 0 || grid_y == 0 || grid_z == 0 || block_x == 0) return refuse(kInvalidValue, "empty launch");
  if (grid_x > INT32_MAX || grid_y > kMaxGridHeight || grid_z > kMaxGridHeight)
    return refuse(kInvalidValue, "the grid is too large");
  if (block_x > emulator::kMaxBlockSize || block_x > function->kernel->launch_bound)
    return refuse(kInvalidValue, "the block exceeds its launch bound");
  if (block_y != 1 || block_z != 1 || shared_bytes != 0 || extra != nullptr)
    return refuse(kInvalidValue, "the emulator has only flat blocks, static shared memory and kernelParams");
  observe(static_cast<int>(function->context - contexts.data()), function->name.c_str(), stream,
          grid_x * grid_y * grid_z, block_x);
  const auto failure = emulator::run_grid(*function->kernel, {grid_x, grid_y, grid_z}, block_x, parameters);
  return failure ? refuse(kLaunchFailed, function->name + ", " + *failure) : kSuccess;
}
}
