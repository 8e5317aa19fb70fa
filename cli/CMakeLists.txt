# The `tenon` program.
find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenon_cli ${sources})
target_link_libraries(tenon_cli PRIVATE tenon tenon_internal CLI11::CLI11)
target_compile_definitions(tenon_cli PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# CLI11 is all templates, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH libraryFolder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tenon_cli PROPERTIES OUTPUT_NAME tenon INSTALL_RPATH "$ORIGIN/${libraryFolder}")
install(TARGETS tenon_cli)
