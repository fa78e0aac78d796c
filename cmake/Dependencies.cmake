# Finds what the build needs, and names every missing system package in one message.

# Older than pyproject.toml asks for, so that a wheel can be built for testing on a GPU.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

set(missing_packages "")

find_package(spdlog CONFIG QUIET)
if(NOT spdlog_FOUND)
  list(APPEND missing_packages libspdlog-dev)
endif()

# LLVM's package accepts only its own major version, so "19 or newer" cannot be asked of find_package.
# Debian installs each release under its own prefix.
set(oldest_llvm 19)
file(GLOB llvm_prefixes /usr/lib/llvm-19 /usr/lib/llvm-[2-9][0-9])
find_package(LLVM CONFIG QUIET HINTS ${llvm_prefixes})
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS oldest_llvm)
  unset(LLVM_DIR CACHE) # or the next attempt would find the old release again
  list(APPEND missing_packages llvm-${oldest_llvm}-dev libzstd-dev zlib1g-dev)
else()
  # LLVM's static libraries link these, though its Debian package does not bring them.
  if(LLVM_ENABLE_ZSTD AND NOT zstd_FOUND)
    list(APPEND missing_packages libzstd-dev)
  endif()
  if(LLVM_ENABLE_ZLIB AND NOT ZLIB_FOUND)
    list(APPEND missing_packages zlib1g-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR
    "Vicinal needs the development files of LLVM ${oldest_llvm} or newer and of spdlog. On Debian or Ubuntu:\n"
    "  sudo apt-get install ${missing_packages}\n"
    "If they are installed elsewhere, add their prefixes to CMAKE_PREFIX_PATH.")
endif()
