file(GLOB tables CONFIGURE_DEPENDS isa/vector_*.cpp isa/scalar_*.cpp)
file(GLOB runtime CONFIGURE_DEPENDS runtime/*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(manygpu_emulator SHARED ${sources})

# In a few large units, since parsing the standard headers for each file would double the time.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP machine)
set_source_files_properties(${tables} PROPERTIES UNITY_GROUP tables)
set_source_files_properties(${runtime} PROPERTIES UNITY_GROUP runtime)
set_target_properties(manygpu_emulator PROPERTIES
  UNITY_BUILD ON
  UNITY_BUILD_MODE GROUP
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

target_compile_features(manygpu_emulator PRIVATE cxx_std_20)
# The host's compiler must not fuse a product and a sum that the GPU rounds apart.
target_compile_options(manygpu_emulator PRIVATE
  -O2 -ftree-vectorize -fpeel-loops -ffp-contract=off -fno-trapping-math -fno-math-errno)
# manygpu/emulator/native.py checks for these before the library is loaded.
target_compile_options(manygpu_emulator PRIVATE -mavx2 -mfma -mbmi -mbmi2 -mf16c)
target_link_libraries(manygpu_emulator PRIVATE ${CMAKE_DL_LIBS} pthread)
# Its HIP functions must not reach a real runtime's, nor its libstdc++ replace a program's.
target_link_options(manygpu_emulator PRIVATE -static-libstdc++ -static-libgcc
  -Wl,--exclude-libs,ALL -Wl,-Bsymbolic -Wl,--no-undefined -Wl,--gc-sections -Wl,-z,nodelete
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
install(TARGETS manygpu_emulator LIBRARY DESTINATION manygpu/lib)
