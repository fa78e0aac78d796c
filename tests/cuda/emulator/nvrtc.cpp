// A stand-in for NVRTC, which only wraps the source. The stand-in driver compiles it when it is loaded.
#include <algorithm>
#include <span>
#include <string>

#include "image.h"

namespace {

// NOLINTNEXTLINE(performance-enum-size): it is an int in NVRTC's interface
enum Result : int { kSuccess = 0, kInvalidInput = 3, kInvalidProgram = 4, kInvalidOption = 5 };

struct Program {
  std::string source;
  std::string log{};
  std::string ptx{};
  std::string cubin{};
};

/// Every size counts a final null.
Result size_of(const Program* program, std::string Program::* part, size_t* size) {
  if (program == nullptr) return kInvalidProgram;
  *size = (program->*part).size() + 1;
  return kSuccess;
}

Result copy(const Program* program, std::string Program::* part, char* to) {
  if (program == nullptr) return kInvalidProgram;
  std::copy_n((program->*part).c_str(), (program->*part).size() + 1, to);
  return kSuccess;
}

}  // namespace

extern "C" {

Result nvrtcVersion(int* major, int* minor) {
  // No real release has this number, so the disk cache cannot confuse their cubins with these.
  *major = 1;
  *minor = 0;
  return kSuccess;
}

const char* nvrtcGetErrorString(Result result) {
  switch (result) {
    case kSuccess: return "NVRTC_SUCCESS";
    case kInvalidInput: return "NVRTC_ERROR_INVALID_INPUT";
    case kInvalidProgram: return "NVRTC_ERROR_INVALID_PROGRAM";
    default: return "NVRTC_ERROR_INVALID_OPTION";
  }
}

Result nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/, int header_count,
                          const char* const* /*headers*/, const char* const* /*header_names*/) {
  if (program == nullptr) return kInvalidProgram;
  if (source == nullptr || header_count != 0) return kInvalidInput;
  *program = new Program{source};
  return kSuccess;
}

Result nvrtcCompileProgram(Program* program, int option_count, const char* const* options) {
  if (program == nullptr) return kInvalidProgram;
  std::string_view architecture;
  bool may_fuse = true;
  for (const std::string_view option : std::span(options, option_count)) {
    if (option.starts_with("--gpu-architecture=") || option.starts_with("-arch="))
      architecture = option.substr(option.find('=') + 1);
    if (option == "--fmad=false" || option == "-fmad=false") may_fuse = false;
  }
  if (!architecture.starts_with("sm_") || may_fuse) {
    program->log = "the emulator needs a real architecture, and computes as with --fmad=false";
    return kInvalidOption;
  }
  program->ptx = "// The emulator makes no PTX.";
  program->cubin = std::string(emulator::kImageMark).append(architecture) + '\n' + program->source;
  return kSuccess;
}

Result nvrtcGetProgramLogSize(Program* program, size_t* size) {
  return size_of(program, &Program::log, size);
}
Result nvrtcGetProgramLog(Program* program, char* log) { return copy(program, &Program::log, log); }
Result nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program, &Program::ptx, size); }
Result nvrtcGetPTX(Program* program, char* ptx) { return copy(program, &Program::ptx, ptx); }
Result nvrtcGetCUBINSize(Program* program, size_t* size) { return size_of(program, &Program::cubin, size); }
Result nvrtcGetCUBIN(Program* program, char* cubin) { return copy(program, &Program::cubin, cubin); }

Result nvrtcDestroyProgram(Program** program) {
  if (program == nullptr || *program == nullptr) return kInvalidProgram;
  delete *program;
  *program = nullptr;
  return kSuccess;
}
}
