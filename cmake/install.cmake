# Installs the library, its headers and the package that find_package(Tenon) reads.
include(CMakePackageConfigHelpers)

set(packageFolder ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
install(TARGETS tenon EXPORT Tenon)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonConfig.cmake DESTINATION ${packageFolder})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake DESTINATION ${packageFolder})
