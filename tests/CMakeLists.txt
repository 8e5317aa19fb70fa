# One GoogleTest program, <folder>_tests, for each folder that has *_test.cpp files.
find_package(GTest REQUIRED)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
if(NOT TENON_WITH_CUDA)
  list(REMOVE_ITEM folders cuda)
endif()

foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE .)
  # Tests run in the repository's root. A relative path keeps them working in a checkout on another machine.
  target_compile_definitions(${folder}_tests PRIVATE TENON_SOURCE_DIR=".")
  # Optimizing GoogleTest's macros takes far longer than running them.
  target_compile_options(${folder}_tests PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${folder}_tests PRIVATE tenon tenon_internal GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
