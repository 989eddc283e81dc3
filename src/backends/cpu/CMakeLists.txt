file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/*/cpu*.cpp")
add_library(manygpu_cpu SHARED parallel.cpp ${kernels})

find_package(Threads REQUIRED)
target_link_libraries(manygpu_cpu PRIVATE manygpu::headers Threads::Threads)
# Loops with selects vectorise only where floating point cannot trap. No OpenMP runtime is linked.
target_compile_options(manygpu_cpu PRIVATE -O3 -fopenmp-simd -fno-trapping-math -fno-math-errno)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Here all code could use a fused multiply-add, and gcc would then undo rounded_product().
  target_compile_options(manygpu_cpu PRIVATE -ffp-contract=off)
endif()
