# The CUDA back end. Its device code is compiled by NVRTC at run time, so the headers are embedded as text.
tenon_layer(cuda)

file(GLOB device_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src kernels/*.cuh)
list(APPEND device_headers ir/scalar_math.h support/narrow_float.h)
set(entries "")
foreach(header ${device_headers})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${header})
  file(READ ${PROJECT_SOURCE_DIR}/src/${header} text)
  string(APPEND entries "{\"${header}\", R\"header(${text})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/device_headers.inc CONTENT "@entries@" @ONLY)
target_include_directories(tenon PRIVATE ${PROJECT_BINARY_DIR}/generated)
