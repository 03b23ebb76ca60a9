cmake_minimum_required(VERSION 3.16)
project(kpack_roctx LANGUAGES CXX)

set(abi 1)

# The loader passes its tag. A packager's build works out the same one.
if(NOT KPACK_ROCTX_TAG)
  set(inputs "")
  foreach(name kpack_roctx.cpp CMakeLists.txt)
    file(SIZE "${PROJECT_SOURCE_DIR}/${name}" size)
    file(READ "${PROJECT_SOURCE_DIR}/${name}" text)
    string(APPEND inputs "${name}:${size}\n${text}")
  endforeach()
  string(SHA256 digest "${inputs}")
  string(SUBSTRING "${digest}" 0 12 fingerprint)
  string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}-${CMAKE_SYSTEM_NAME}" target)
  string(REGEX REPLACE "^ppc64(le)?" "powerpc64" target "${target}")
  set(KPACK_ROCTX_TAG "abi${abi}_${target}_src${fingerprint}")
endif()

set(shim "kpack_roctx-${KPACK_ROCTX_TAG}")
add_library(${shim} MODULE kpack_roctx.cpp)
target_compile_definitions(${shim} PRIVATE KPACK_ROCTX_ABI=${abi})
# The generator expression keeps a multi-configuration generator from adding a subfolder.
set_target_properties(${shim} PROPERTIES
  PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>"
  INSTALL_RPATH_USE_LINK_PATH ON)

list(APPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH})
list(APPEND CMAKE_SYSTEM_PREFIX_PATH /opt/rocm)
find_package(rocprofiler-sdk-roctx CONFIG QUIET)
if(rocprofiler-sdk-roctx_FOUND)
  target_link_libraries(${shim} PRIVATE rocprofiler-sdk-roctx::rocprofiler-sdk-roctx)
else()
  find_path(LEGACY_INCLUDE roctracer/roctx.h)
  find_library(LEGACY_LIBRARY roctx64)
  if(NOT LEGACY_INCLUDE OR NOT LEGACY_LIBRARY)
    message(FATAL_ERROR "Found neither the package rocprofiler-sdk-roctx, nor roctx64 with its "
      "roctracer/roctx.h. ${rocprofiler-sdk-roctx_NOT_FOUND_MESSAGE}")
  endif()
  target_compile_definitions(${shim} PRIVATE KPACK_ROCTX_LEGACY)
  target_include_directories(${shim} PRIVATE "${LEGACY_INCLUDE}")
  target_link_libraries(${shim} PRIVATE "${LEGACY_LIBRARY}")
endif()

install(TARGETS ${shim} LIBRARY DESTINATION lib/kpack)
