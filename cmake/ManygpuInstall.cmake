# manygpu_install_libraries(DESTINATION <folder in the wheel>)
#
# Installs the GPU libraries with their manifests, and lists them in <manygpu/libraries.h>.
function(manygpu_install_libraries)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "DESTINATION" "")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_DESTINATION)
    message(FATAL_ERROR "Cannot read manygpu_install_libraries(${ARGV}): write "
                        "manygpu_install_libraries(DESTINATION <folder>).")
  endif()

  _manygpu_provide_libraries(folder)
  set(manifests "")
  if(folder)
    # In a pattern, brackets in the folder's own name would be a character class.
    string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${folder}")
    file(GLOB manifests "${pattern}/*.manygpu.json")
  endif()

  set(rows "")
  foreach(manifest IN LISTS manifests)
    file(READ "${manifest}" json)
    foreach(key library vendor file toolchain targets)
      string(JSON ${key} GET "${json}" ${key})
    endforeach()
    string(REGEX MATCHALL "[-a-z0-9_:+]+" targets "${targets}")
    list(JOIN targets " " targets)
    string(APPEND rows
      "    {\"${library}\", \"${vendor}\", \"${file}\", R\"(${toolchain})\", \"${targets}\"},\n")
    install(PROGRAMS "${folder}/${file}" DESTINATION "${arg_DESTINATION}")
    install(FILES "${manifest}" DESTINATION "${arg_DESTINATION}")
  endforeach()

  list(LENGTH manifests count)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/libraries.h.in"
                 "${PROJECT_BINARY_DIR}/manygpu-generated/manygpu/libraries.h" @ONLY)
endfunction()

# The folder of finished libraries, or nothing when this install has no GPU code.
function(_manygpu_provide_libraries result)
  set(${result} "" PARENT_SCOPE)
  string(STRIP "$ENV{MANYGPU_TARGETS}" wanted)
  if(MANYGPU_PREBUILT)
    set(${result} "${MANYGPU_PREBUILT}" PARENT_SCOPE)
  elseif(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(reason "GPU libraries need Linux on x86-64, and this is ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}")
    if(wanted)
      message(FATAL_ERROR "Cannot build MANYGPU_TARGETS=${wanted}: ${reason}. Unset it for the CPU back end alone.")
    endif()
    message(WARNING "This install leaves out the CUDA and ROCm back ends: ${reason}.")
  elseif(wanted)
    set(folder "${PROJECT_BINARY_DIR}/manygpu-libraries")
    _manygpu_run_module(manygpu.builder.source_install "${CMAKE_SOURCE_DIR}" "${folder}")
    set(${result} "${folder}/lib" PARENT_SCOPE)
  else()
    message(STATUS "No GPU code in this install: set MANYGPU_TARGETS, or run `manygpu build`.")
  endif()
endfunction()
