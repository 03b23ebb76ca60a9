# Defines rocm::rocm_kpack and rocm::rocm_kpack_static. The prefix may be moved.
if(TARGET rocm::rocm_kpack)
  return()
endif()

# Through REALPATH, so that /lib/cmake finds /usr/include where /lib links to /usr/lib.
get_filename_component(_kpack_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_kpack_prefix "${_kpack_prefix}/../../.." ABSOLUTE)

add_library(rocm::rocm_kpack SHARED IMPORTED)
set_target_properties(rocm::rocm_kpack PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_kpack_prefix}/include")

if(WIN32)
  set_target_properties(rocm::rocm_kpack PROPERTIES
    IMPORTED_LOCATION "${_kpack_prefix}/bin/rocm_kpack.dll"
    IMPORTED_IMPLIB "${_kpack_prefix}/lib/librocm_kpack.dll.a")
else()
  set_target_properties(rocm::rocm_kpack PROPERTIES
    IMPORTED_LOCATION "${_kpack_prefix}/lib/librocm_kpack.so.@VERSION@"
    IMPORTED_SONAME librocm_kpack.so.0)

  add_library(rocm::rocm_kpack_static STATIC IMPORTED)
  set_target_properties(rocm::rocm_kpack_static PROPERTIES
    IMPORTED_LOCATION "${_kpack_prefix}/lib/librocm_kpack.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_kpack_prefix}/include"
    INTERFACE_COMPILE_DEFINITIONS ROCM_KPACK_STATIC
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")
endif()

unset(_kpack_prefix)
