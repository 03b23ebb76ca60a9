# The stand-in's package, with the name and target of AMD's. It goes in lib/cmake/<name>.
get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB library "${prefix}/lib/librocprofiler-sdk-roctx.*")
add_library(rocprofiler-sdk-roctx::rocprofiler-sdk-roctx UNKNOWN IMPORTED)
set_target_properties(rocprofiler-sdk-roctx::rocprofiler-sdk-roctx PROPERTIES
  IMPORTED_LOCATION "${library}"
  INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
