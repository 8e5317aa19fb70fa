# The examples. This folder also builds by itself, against an installed Tenon.
cmake_minimum_required(VERSION 3.25)
project(TenonExamples LANGUAGES CXX)

if(NOT TARGET Tenon::tenon)
  find_package(Tenon REQUIRED)
endif()

add_executable(minimal minimal.cpp)
target_link_libraries(minimal PRIVATE Tenon::tenon)

add_executable(digits_demo digits/demo.cpp)
target_link_libraries(digits_demo PRIVATE Tenon::tenon)
