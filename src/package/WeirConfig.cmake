# find_package(Weir) gives the target Weir::weir. The installation may be moved.
get_filename_component(_weir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Weir::weir)
    add_library(Weir::weir SHARED IMPORTED)
    set_target_properties(Weir::weir PROPERTIES
        IMPORTED_LOCATION "${_weir_prefix}/lib/@SONAME@"
        IMPORTED_SONAME "@SONAME@"
        INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include")
endif()
unset(_weir_prefix)
