# Back ends: GPU libraries that carry manygpu's runtime layer, and the module that loads them.

# manygpu_add_backend(<name>)
#
# manygpu_add_library(), with devices, launches and the binding to the process's HIP runtime.
function(manygpu_add_backend name)
  if(NOT MANYGPU_LIBRARY)
    message(FATAL_ERROR "manygpu_add_backend() belongs inside if(MANYGPU_LIBRARY).")
  endif()
  manygpu_add_library(${name})
  _manygpu_shipped(from backends)
  manygpu_sources(${name} SOURCES "${from}/gpu/device.cpp" "${from}/gpu/queue.cpp")
  manygpu_sources(${name} VENDOR nvidia SOURCES "${from}/cuda/runtime.cpp")
  manygpu_sources(${name} VENDOR amd SOURCES
    "${from}/rocm/cuda_syntax.cpp"
    "${from}/rocm/registration.cpp"
    "${from}/rocm/runtime.cpp"
    "${from}/rocm/runtime_binding.cpp")
  # nvcc includes its own runtime's header unasked, and CUDA sources count on that.
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:HIP>:SHELL:-include hip/hip_runtime.h>")
endfunction()

# manygpu_install_backends(<module> DESTINATION <the module's folder in the wheel>)
#
# manygpu_install_libraries(), and gives the extension module the code that loads them.
function(manygpu_install_backends module)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESTINATION" "")
  if(MANYGPU_LIBRARY)
    message(FATAL_ERROR "manygpu_install_backends() is for the wheel: end if(MANYGPU_LIBRARY) with return().")
  endif()
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_DESTINATION OR NOT TARGET "${module}")
    message(FATAL_ERROR "Cannot read manygpu_install_backends(${ARGV}): after adding the extension "
                        "module, write manygpu_install_backends(<module> DESTINATION <folder>).")
  endif()
  manygpu_install_libraries(DESTINATION "${arg_DESTINATION}")
  _manygpu_embed_frameworks()
  _manygpu_shipped(from extension)
  target_sources(${module} PRIVATE "${from}/loader.cpp")
  set_property(SOURCE "${from}/loader.cpp" TARGET_DIRECTORY ${module}
    PROPERTY COMPILE_DEFINITIONS "MANYGPU_PROJECT=\"${PROJECT_NAME}\"")
  # As a property, since target_link_libraries() must keep to the form that the project used.
  set_property(TARGET ${module} APPEND PROPERTY LINK_LIBRARIES manygpu::headers ${CMAKE_DL_LIBS})
endfunction()

function(_manygpu_shipped result folder)
  get_target_property(folders manygpu_headers INTERFACE_INCLUDE_DIRECTORIES)
  list(GET folders 0 root)
  set(${result} "${root}/${folder}" PARENT_SCOPE)
endfunction()

# The module carries the text of manygpu's framework adapters, so it runs without manygpu.
function(_manygpu_embed_frameworks)
  set(file "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../frameworks.py")  # where the builder stages it
  if(NOT EXISTS "${file}")
    get_property(import_path GLOBAL PROPERTY MANYGPU_IMPORT_PATH)
    set(file "${import_path}/manygpu/ops/frameworks.py")
  endif()
  file(READ "${file}" source)
  get_target_property(folders manygpu_headers INTERFACE_INCLUDE_DIRECTORIES)
  list(GET folders -1 generated)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/frameworks.h.in"
                 "${generated}/manygpu/frameworks.h" @ONLY)
endfunction()
