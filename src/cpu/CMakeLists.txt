find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# oneDNN's own package file demands OpenCL's development files, which the CPU engine does not need.
find_path(TENON_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(TENON_DNNL_LIBRARY dnnl REQUIRED)

tenon_layer(cpu)
target_include_directories(tenon SYSTEM PRIVATE ${TENON_DNNL_INCLUDE_DIR})
target_link_libraries(tenon PRIVATE hwy::hwy ${TENON_DNNL_LIBRARY} ${OpenMP_CXX_LIBRARIES})
