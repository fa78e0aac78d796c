#include "codegen/cuda/nvrtc.h"

#include <fmt/ranges.h>

#include <array>
#include <memory>
#include <vector>

#include "support/error.h"

namespace vicinal::cuda {
namespace {

// Multiply-adds are fused in the IR or not at all: backward must recompute forward's bits.
constexpr std::array kOptions{"--std=c++17", "--fmad=false", "--disable-warnings"};
constexpr int kInvalidOption = 5;
constexpr int kCompilationError = 6;

class Compilation {
 public:
  Compilation(const SharedLibrary& nvrtc, const std::string& source, const std::string& architecture,
              std::vector<const char*> options = {})
      : nvrtc_(nvrtc), program_(nullptr, Destroy{nvrtc.function<int(void**)>("nvrtcDestroyProgram")}) {
    void* program = nullptr;
    check(nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), "vicinal.cu", 0, nullptr, nullptr));
    program_.reset(program);
    const std::string gpu = "--gpu-architecture=" + architecture;
    options.push_back(gpu.c_str());
    options.insert(options.end(), kOptions.begin(), kOptions.end());
    const int status =
        nvrtc.call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
    if (status == kInvalidOption)
      throw std::invalid_argument(fmt::format("NVRTC cannot compile for '{}': {}", architecture, log()));
    if (status == kCompilationError) internal_error(log());
    check(status, log());
  }

  std::string cubin() const { return fetch("CUBIN"); }
  // These end in a null character.
  std::string ptx() const { return without_null(fetch("PTX")); }
  std::string log() const { return without_null(fetch("ProgramLog")); }

 private:
  struct Destroy {
    int (*destroy)(void**);
    void operator()(void* program) const { destroy(&program); }
  };

  static std::string without_null(const std::string& text) { return text.substr(0, text.find('\0')); }

  void check(int status, const std::string& detail = "") const {
    if (status == 0) return;
    throw std::runtime_error(
        fmt::format("{} {}", nvrtc_.function<const char*(int)>("nvrtcGetErrorString")(status), detail));
  }

  std::string fetch(std::string_view what) const {
    size_t size = 0;
    check(nvrtc_.call(fmt::format("nvrtcGet{}Size", what).c_str(), program_.get(), &size));
    std::string bytes(size, '\0');
    check(nvrtc_.call(fmt::format("nvrtcGet{}", what).c_str(), program_.get(), bytes.data()));
    return bytes;
  }

  const SharedLibrary& nvrtc_;
  std::unique_ptr<void, Destroy> program_;
};

}  // namespace

Target::Target(const std::string& nvrtc_path, std::string architecture)
    : nvrtc_(nvrtc_path), architecture_(std::move(architecture)) {
  if (!architecture_.starts_with("sm_"))
    throw std::invalid_argument(
        fmt::format("a GPU architecture is such as 'sm_90', not '{}'", architecture_));
  std::array<int, 2> version{};
  nvrtc_.call("nvrtcVersion", &version.front(), &version.back());
  version_ = fmt::format("{} {}", nvrtc_path, version);
}

Cubin Target::compile(const std::string& source, const DiskCache& cache) const {
  // An entry begins with all that it was made from, so two that share a key are still told apart.
  const std::string recipe =
      fmt::format("{} {} {} {}\n{}", version_, architecture_, kOptions, source.size(), source);
  const std::string key = fmt::format("cuda-{:016x}", std::hash<std::string>()(recipe));
  if (const auto entry = cache.load(key); entry && entry->starts_with(recipe))
    return {entry->substr(recipe.size()), true};
  std::string bytes = Compilation(nvrtc_, source, architecture_).cubin();
  cache.store(key, recipe + bytes);
  return {std::move(bytes), false};
}

Listing Target::list(const std::string& source) const {
  const Compilation compilation(nvrtc_, source, architecture_, {"--ptxas-options=--verbose"});
  return {compilation.ptx(), compilation.log()};
}

}  // namespace vicinal::cuda
