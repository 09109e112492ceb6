# The model library_v2, exported by tensorarray. With this folder in CMAKE_PREFIX_PATH:
#
#     find_package(library_v2 REQUIRED)
#     target_link_libraries(program PRIVATE library_v2::library_v2)

if(NOT TARGET library_v2::library_v2)
  add_library(library_v2::library_v2 STATIC IMPORTED)
  set_target_properties(library_v2::library_v2 PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/liblibrary_v2.a"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}"
    IMPORTED_LINK_INTERFACE_LANGUAGES "C"
    INTERFACE_LINK_LIBRARIES "m;pthread")
endif()

if(NOT TARGET library_v2::library_v2_shared)
  add_library(library_v2::library_v2_shared SHARED IMPORTED)
  set_target_properties(library_v2::library_v2_shared PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/liblibrary_v2.so"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}"
    IMPORTED_SONAME "liblibrary_v2.so")
endif()
