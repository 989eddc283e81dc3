find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# Importing the package that has the DLPack header would load its libraries, so only locate it.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE dlpack_package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp arch/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE manygpu::headers ${CMAKE_DL_LIBS})
target_include_directories(_core SYSTEM PRIVATE "${dlpack_package}/include")
target_compile_definitions(_core PRIVATE "MANYGPU_CPU_LIBRARY=\"$<TARGET_FILE_NAME:manygpu_cpu>\"")
install(TARGETS _core LIBRARY DESTINATION manygpu)
