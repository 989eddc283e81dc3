# The target manygpu::headers: the ABI and device headers, and the tables made from the catalog.

# This folder is <checkout>/cmake or <site-packages>/manygpu/share/cmake.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH _manygpu_root)
if(EXISTS "${_manygpu_root}/python/manygpu")
  set(_manygpu_include "${_manygpu_root}/src")
  set(_manygpu_import_path "${_manygpu_root}/python")
else()
  set(_manygpu_include "${_manygpu_root}/include")
  cmake_path(SET _manygpu_import_path NORMALIZE "${_manygpu_root}/../..")
endif()
if(MANYGPU_HEADERS)  # a container may see only the folders that the builder names
  set(_manygpu_include "${MANYGPU_HEADERS}")
endif()
set_property(GLOBAL PROPERTY MANYGPU_IMPORT_PATH "${_manygpu_import_path}")

# Runs one of manygpu's modules from the same copy as this file.
function(_manygpu_run_module module)
  if(NOT Python_EXECUTABLE)
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  endif()
  get_property(import_path GLOBAL PROPERTY MANYGPU_IMPORT_PATH)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${import_path}"
            "${Python_EXECUTABLE}" -B -m ${module} ${ARGN}
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${module} failed; its reason is above.")
  endif()
endfunction()

# The builder passes tables, as a toolchain image need not have Python.
if(NOT MANYGPU_TABLES)
  set(MANYGPU_TABLES "${PROJECT_BINARY_DIR}/manygpu-tables")
  _manygpu_run_module(manygpu.arch.generate "${MANYGPU_TABLES}")
  file(GLOB _manygpu_catalog "${_manygpu_import_path}/manygpu/arch/*.*")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${_manygpu_catalog})
endif()

add_library(manygpu_headers INTERFACE)
add_library(manygpu::headers ALIAS manygpu_headers)
target_include_directories(manygpu_headers INTERFACE
  "${_manygpu_include}" "${MANYGPU_TABLES}" "${PROJECT_BINARY_DIR}/manygpu-generated")
target_compile_features(manygpu_headers INTERFACE cxx_std_20)
