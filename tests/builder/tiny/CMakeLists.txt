cmake_minimum_required(VERSION 3.26)
project(tiny LANGUAGES CXX)
include(Manygpu)

if(MANYGPU_LIBRARY)
  manygpu_add_library(kernels)
  manygpu_sources(kernels SOURCES src/scale.cu)
  manygpu_sources(kernels SOURCES src/negate.cu REQUIRES mfma)
  # HIP's symbols are left for whichever runtime the process has loaded.
  target_link_options(kernels PRIVATE LINKER:-z,undefs)
  return()
endif()

manygpu_install_libraries(DESTINATION tiny)
add_library(tiny_cpu SHARED src/cpu.cpp)
install(TARGETS tiny_cpu DESTINATION tiny)
