cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# Compiles the sources of src/<name> into the library.
function(tenon_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  target_sources(tenon PRIVATE ${sources})
endfunction()

add_library(tenon SHARED)
target_include_directories(tenon PUBLIC include PRIVATE src)
target_link_libraries(tenon PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
foreach(layer support symbolic ir network lower passes plan engine)
  tenon_layer(${layer})
endforeach()
