cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 0.1.0 LANGUAGES CXX)

option(TENON_CUDA "Build the CUDA back end, if CUDA's headers are found" ON)
option(TENON_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(TENON_WERROR "Treat warnings as errors" OFF)
option(TENON_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition -ftree-vectorize
                    -fno-math-errno)
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(TENON_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(TENON_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(TENON_XXHASH_LIBRARY xxhash REQUIRED)

# What the library's own sources, and the tests that look inside it, compile with.
add_library(tenon_internal INTERFACE)
target_include_directories(tenon_internal INTERFACE src)
target_include_directories(tenon_internal SYSTEM INTERFACE ${TENON_PROTOZERO_INCLUDE_DIR} ${TENON_XXHASH_INCLUDE_DIR})
target_link_libraries(tenon_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                               ${TENON_XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

add_library(tenon SHARED)
add_library(Tenon::tenon ALIAS tenon)
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION}
                                       SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(tenon PUBLIC cxx_std_20)
target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tenon PRIVATE $<BUILD_INTERFACE:tenon_internal>)

# Compiles the sources of src/<name> into the library.
function(tenon_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  target_sources(tenon PRIVATE ${sources})
endfunction()

foreach(layer support symbolic ir network lower passes plan engine)
  tenon_layer(${layer})
endforeach()
# The 16-bit conversions vectorise only if both sides of their selects may be computed.
set_source_files_properties(src/support/tensor.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
if(EXISTS ${PROJECT_SOURCE_DIR}/src/cpu/CMakeLists.txt)
  add_subdirectory(src/cpu)
endif()

add_subdirectory(src/visual)

# CUDA's libraries are opened at run time, so its headers are all that a build needs.
function(tenon_has_cuda_header result folder)
  if(NOT EXISTS ${folder}/cuda.h)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(TENON_CUDA)
  find_path(TENON_CUDA_INCLUDE_DIR nvrtc.h VALIDATOR tenon_has_cuda_header
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
endif()
if(TENON_CUDA AND TENON_CUDA_INCLUDE_DIR AND EXISTS ${PROJECT_SOURCE_DIR}/src/cuda/CMakeLists.txt)
  message(STATUS "Tenon: building for the CPU and for GPUs, with CUDA's headers in ${TENON_CUDA_INCLUDE_DIR}")
  set(TENON_WITH_CUDA ON)
  target_compile_definitions(tenon_internal INTERFACE TENON_WITH_CUDA)
  target_include_directories(tenon_internal SYSTEM INTERFACE ${TENON_CUDA_INCLUDE_DIR})
  add_subdirectory(src/cuda)
else()
  message(STATUS "Tenon: building for the CPU only; GPUs need TENON_CUDA=ON and the headers cuda.h and nvrtc.h")
endif()

add_subdirectory(cli)
if(TENON_TESTS)
  add_subdirectory(examples)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
