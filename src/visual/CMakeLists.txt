find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(TENON_EXIF_LIBRARY exif REQUIRED)
find_library(TENON_WEBP_LIBRARY webp REQUIRED)
find_library(TENON_WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

foreach(folder visual visual/families visual/image)
  tenon_layer(${folder})
endforeach()
target_link_libraries(tenon PRIVATE hwy::hwy JPEG::JPEG PNG::PNG ${TENON_EXIF_LIBRARY} ${TENON_WEBP_DEMUX_LIBRARY}
                                    ${TENON_WEBP_LIBRARY})
