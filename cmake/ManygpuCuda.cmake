# What a GPU library needs from CUDA. ManygpuRocm.cmake defines the same names.

# Each source names its own targets.
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
set(MANYGPU_DEVICE_LANGUAGE CUDA)

function(_manygpu_use_runtime library)
  target_compile_definitions(${library} PRIVATE MANYGPU_CUDA=1)
  target_include_directories(${library} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  set(options --expt-relaxed-constexpr -Xfatbin=-compress-all --objdir-as-tempdir)
  # Drivers before 550 cannot unpack this mode, and CUDA 12 code may meet one.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    list(APPEND options --compress-mode=size)
  endif()
  target_compile_options(${library} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
endfunction()

# The options that build one source for `targets`. `seed` stands in for the compiler's random names.
function(_manygpu_device_options result targets seed)
  set(options "")
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
    list(APPEND options "--frandom-seed=0x${seed}")
  endif()
  foreach(target IN LISTS targets)
    string(REGEX REPLACE "^sm_" "compute_" virtual "${target}")
    list(APPEND options "--generate-code=arch=${virtual},code=${target}")
  endforeach()
  set(${result} "${options}" PARENT_SCOPE)
endfunction()
