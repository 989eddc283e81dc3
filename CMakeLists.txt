cmake_minimum_required(VERSION 3.31.8)
project(manygpu LANGUAGES CXX)
set(MANYGPU_HEADERS "${PROJECT_SOURCE_DIR}/src")  # its own, even when an installed manygpu builds it
set(MANYGPU_CUDA_AS_HIP OFF)  # its kernels are written for both vendors
include(cmake/Manygpu.cmake)

# The builder configures this project once for each GPU library of the matrix.
if(MANYGPU_LIBRARY)
  manygpu_add_library(kernels)
  _manygpu_add_runtime_layer(kernels)
  manygpu_sources(kernels REQUIRES wgmma SOURCES src/backends/cuda/tensor_map.cpp)
  file(GLOB operations CONFIGURE_DEPENDS src/kernels/*/CMakeLists.txt)
  foreach(operation IN LISTS operations)
    cmake_path(GET operation PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
  return()
endif()

# Then once for the wheel, which takes those libraries in.
add_subdirectory(src/backends/cpu)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")  # as are ROCm's programs, and the pinned disassembler
  add_subdirectory(src/emulator)
endif()
add_subdirectory(src/launches)
add_subdirectory(bindings)
