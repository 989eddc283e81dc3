# The functions that describe one GPU library.

# manygpu_add_library(<name>)
#
# Adds the shared library lib<project>_<library>.so as the ordinary CMake target <name>.
function(manygpu_add_library name)
  add_library(${name} SHARED)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME "${PROJECT_NAME}_${MANYGPU_LIBRARY}"
    LINKER_LANGUAGE CXX
    SKIP_BUILD_RPATH ON
    EXPORT_COMPILE_COMMANDS ON
    MANYGPU_SOURCES ""
    ${MANYGPU_DEVICE_LANGUAGE}_STANDARD 20
    ${MANYGPU_DEVICE_LANGUAGE}_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE manygpu::headers ${CMAKE_DL_LIBS} -pthread)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.>")
  target_link_options(${name} PRIVATE
    -static-libstdc++ -static-libgcc
    "LINKER:--no-undefined,--as-needed,--exclude-libs,ALL,--gc-sections,--strip-all")
  _manygpu_use_runtime(${name})

  foreach(capability IN LISTS MANYGPU_CAPABILITIES)
    _manygpu_targets_with(targets ${capability})
    string(TOUPPER "${capability}" upper)
    target_compile_definitions(${name} PRIVATE "MANYGPU_BUILT_${upper}=$<BOOL:${targets}>")
  endforeach()

  # The builder makes the manifest from this.
  file(GENERATE OUTPUT "${CMAKE_BINARY_DIR}/manygpu-library.json" CONTENT
    "{\"file\": \"$<TARGET_FILE:${name}>\",
      \"sources\": [$<JOIN:$<TARGET_PROPERTY:${name},MANYGPU_SOURCES>,$<COMMA>>]}\n")
endfunction()

# manygpu_sources(<name> SOURCES <file>... [REQUIRES <capability>...] [VENDOR nvidia|amd])
#
# A .cu or .hip file is device code, built for the targets that have every capability. Any other
# file is host code. Both are left out when no target qualifies.
function(manygpu_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VENDOR" "SOURCES;REQUIRES")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT arg_SOURCES)
    message(FATAL_ERROR "Cannot read manygpu_sources(${ARGV}): write manygpu_sources(<name> "
                        "SOURCES <file>... [REQUIRES <capability>...] [VENDOR nvidia|amd]).")
  endif()
  if(arg_VENDOR AND NOT arg_VENDOR MATCHES "^(nvidia|amd)$")
    message(FATAL_ERROR "VENDOR '${arg_VENDOR}' is unknown: use nvidia or amd.")
  endif()
  _manygpu_targets_with(targets ${arg_REQUIRES})
  if(NOT targets OR (arg_VENDOR AND NOT arg_VENDOR STREQUAL MANYGPU_VENDOR))
    return()
  endif()
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    target_sources(${name} PRIVATE "${source}")
    if(source MATCHES "\\.(cu|hip)$")
      _manygpu_add_device_source(${name} "${source}" "${targets}" "${arg_REQUIRES}")
    endif()
  endforeach()
endfunction()

function(_manygpu_add_device_source name source targets requires)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${CMAKE_SOURCE_DIR}" OUTPUT_VARIABLE relative)
  string(SHA256 seed "${relative}")
  string(SUBSTRING "${seed}" 0 8 seed)
  _manygpu_device_options(options "${targets}" ${seed})
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${name} PROPERTY LANGUAGE ${MANYGPU_DEVICE_LANGUAGE})
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${name} APPEND PROPERTY COMPILE_OPTIONS ${options})

  list(JOIN targets " " targets)
  list(JOIN requires " " requires)
  set_property(TARGET ${name} APPEND PROPERTY MANYGPU_SOURCES
    "{\"path\": \"${source}\", \"requires\": \"${requires}\", \"targets\": \"${targets}\"}")
endfunction()

# The library's targets that have all the capabilities given after `result`.
function(_manygpu_targets_with result)
  set(targets ${MANYGPU_TARGETS})
  foreach(capability IN LISTS ARGN)
    if(NOT capability IN_LIST MANYGPU_CAPABILITIES)
      list(JOIN MANYGPU_CAPABILITIES ", " known)
      message(FATAL_ERROR "The capability '${capability}' is unknown: use one of ${known}.")
    endif()
    foreach(target IN LISTS MANYGPU_TARGETS)
      string(MAKE_C_IDENTIFIER "${target}" id)
      if(NOT capability IN_LIST MANYGPU_CAPABILITIES_${id})
        list(REMOVE_ITEM targets "${target}")
      endif()
    endforeach()
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()
