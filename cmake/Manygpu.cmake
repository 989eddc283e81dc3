# Builds fat GPU libraries and installs them in a wheel. Include it after project().
#
# A project is configured once per GPU library, with MANYGPU_LIBRARY set and that library's
# toolchain, and once more for the wheel, with only a host compiler.
include_guard(GLOBAL)
cmake_policy(VERSION 3.26...4.0)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT DEFINED CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_EXTENSIONS OFF)
endif()
if(NOT DEFINED CMAKE_CXX_VISIBILITY_PRESET)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
  set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
endif()
# The scan for C++20 modules needs a tool that few toolchains have, and defeats ccache.
if(NOT DEFINED CMAKE_CXX_SCAN_FOR_MODULES)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ManygpuHeaders.cmake")
if(MANYGPU_LIBRARY)
  include("${MANYGPU_TABLES}/targets.cmake")
  if(MANYGPU_VENDOR STREQUAL "nvidia")
    include("${CMAKE_CURRENT_LIST_DIR}/ManygpuCuda.cmake")
  else()
    include("${CMAKE_CURRENT_LIST_DIR}/ManygpuRocm.cmake")
  endif()
  include("${CMAKE_CURRENT_LIST_DIR}/ManygpuLibrary.cmake")
else()
  include("${CMAKE_CURRENT_LIST_DIR}/ManygpuInstall.cmake")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/ManygpuBackend.cmake")
