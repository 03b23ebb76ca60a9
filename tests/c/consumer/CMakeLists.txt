cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(rocm-kpack 99 QUIET)
if(rocm-kpack_FOUND)
  message(FATAL_ERROR "a version that does not exist was found")
endif()
find_package(rocm-kpack 0.1.0 REQUIRED)

add_executable(shared load.c)
target_link_libraries(shared PRIVATE rocm::rocm_kpack)

add_executable(static load.c own_zstd.c)
target_link_libraries(static PRIVATE rocm::rocm_kpack_static)
