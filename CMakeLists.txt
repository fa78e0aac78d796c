cmake_minimum_required(VERSION 3.24)
project(vicinal LANGUAGES C CXX)

option(VICINAL_DEVELOP "Make warnings errors, and put the module in python/vicinal" OFF)
option(VICINAL_TESTS "Define the target cpp_tests, which needs GoogleTest" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections $<$<BOOL:${VICINAL_DEVELOP}>:-Werror>)

# One library for each folder of cpp/. What it may use is listed here and nowhere else.
function(vicinal_library folder)
  string(REPLACE "/" "_" name "vicinal_${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/cpp/${folder}/*.cpp")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/cpp")
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

vicinal_library(support spdlog::spdlog ${CMAKE_DL_LIBS})
vicinal_library(graph vicinal_support OpenMP::OpenMP_CXX)
vicinal_library(ir vicinal_support)
vicinal_library(frontend vicinal_ir)
vicinal_library(autodiff vicinal_ir)
vicinal_library(passes vicinal_ir)
vicinal_library(plan vicinal_passes)
vicinal_library(lower vicinal_plan)
vicinal_library(codegen/cpu vicinal_lower)
vicinal_library(codegen/cuda vicinal_lower)
vicinal_library(runtime vicinal_graph vicinal_lower)
vicinal_library(sampling vicinal_runtime)
vicinal_library(geometry vicinal_runtime)
vicinal_library(cuda vicinal_codegen_cuda)
vicinal_library(compiler vicinal_autodiff vicinal_codegen_cpu vicinal_cuda vicinal_runtime)

# A fused multiply-add would make ties between distances depend on the processor.
target_compile_options(vicinal_geometry PRIVATE -ffp-contract=off)

# CUDA C++ is compiled at run time, so each such file becomes a string literal that the core includes.
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/cpp" cpp/*.cu)
foreach(source IN LISTS cuda_sources)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "cpp/${source}")
  file(READ "cpp/${source}" text)
  file(CONFIGURE OUTPUT "literals/${source}.inc" CONTENT "R\"cuda(@text@)cuda\"" @ONLY)
endforeach()
target_include_directories(vicinal_codegen_cuda PUBLIC "${PROJECT_BINARY_DIR}/literals")

llvm_map_components_to_libnames(llvm_libraries orcjit native passes)
target_include_directories(vicinal_codegen_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(vicinal_codegen_cpu PRIVATE ${llvm_libraries})

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE vicinal_compiler vicinal_frontend vicinal_geometry vicinal_sampling)
# LLVM's symbols stay private: another copy may be in the process, from Triton or Numba.
set(exports "${PROJECT_SOURCE_DIR}/cpp/bindings/exports.map")
target_link_options(_core PRIVATE LINKER:--gc-sections "LINKER:--version-script=${exports}")
set_target_properties(_core PROPERTIES LINK_DEPENDS "${exports}")
install(TARGETS _core DESTINATION vicinal)

if(VICINAL_DEVELOP)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/vicinal")
endif()

if(VICINAL_TESTS)
  find_package(GTest CONFIG REQUIRED)
  get_directory_property(libraries BUILDSYSTEM_TARGETS)
  list(FILTER libraries INCLUDE REGEX "^vicinal_")
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(cpp_tests EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(cpp_tests PRIVATE ${libraries} GTest::gmock_main)
  target_compile_definitions(cpp_tests PRIVATE VICINAL_IR_CASES="${PROJECT_SOURCE_DIR}/tests/ir")
  target_link_options(cpp_tests PRIVATE LINKER:--gc-sections)

  # The tests build the emulator themselves, since they also run beside a wheel. This target is for clang-tidy.
  file(GLOB emulator_sources CONFIGURE_DEPENDS tests/cuda/emulator/*.cpp)
  add_library(emulator OBJECT EXCLUDE_FROM_ALL ${emulator_sources})
  set_target_properties(emulator PROPERTIES UNITY_BUILD OFF) # its files belong to separate libraries
endif()
