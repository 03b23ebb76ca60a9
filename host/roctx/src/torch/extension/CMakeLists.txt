cmake_minimum_required(VERSION 3.16)
project(roctx_recordfn LANGUAGES CXX)

set(TORCH_TRACE_PYTHON python3 CACHE STRING "The Python whose torch the extension is for")
set(KPACK_TORCH_PARENT "" CACHE PATH "The folder that holds torch, if that Python lacks it")

# find_package(Torch) would also demand the whole SDK of the GPU that torch was built for.
execute_process(
  COMMAND "${TORCH_TRACE_PYTHON}" -c "
import os, re, sys
sys.path[:1] = filter(None, sys.argv[1:])
import torch
version = re.sub('[^A-Za-z0-9.+]', '-', torch.__version__)
print('', os.path.dirname(torch.__file__), sys.prefix, int(torch.compiled_with_cxx11_abi()),
      'py%d.%d_torch' % sys.version_info[:2] + version, sep=chr(59), end='')
" "${KPACK_TORCH_PARENT}"
  OUTPUT_VARIABLE answer RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "Could not find Torch: ${TORCH_TRACE_PYTHON} cannot import it")
endif()
# From the end, since importing torch may print.
list(GET answer -4 torch)
list(GET answer -3 prefix)
list(GET answer -2 cxx11_abi)
list(GET answer -1 versions)

# The loader passes its tag. A packager's build works out the same one.
if(NOT KPACK_ROCTX_TAG)
  set(inputs "")
  foreach(name roctx_recordfn.cpp CMakeLists.txt)
    file(SIZE "${PROJECT_SOURCE_DIR}/${name}" size)
    file(READ "${PROJECT_SOURCE_DIR}/${name}" text)
    string(APPEND inputs "${name}:${size}\n${text}")
  endforeach()
  string(SHA256 digest "${inputs}")
  string(SUBSTRING "${digest}" 0 12 fingerprint)
  set(KPACK_ROCTX_TAG "${versions}_src${fingerprint}")
endif()

# Only that torch will do, and no other on the system.
find_path(ATEN ATen/record_function.h PATHS "${torch}/include" "${prefix}/include" NO_DEFAULT_PATH)
find_library(TORCH_CPU torch_cpu PATHS "${torch}/lib" "${prefix}/lib" NO_DEFAULT_PATH)
find_library(C10 c10 PATHS "${torch}/lib" "${prefix}/lib" NO_DEFAULT_PATH)
if(NOT ATEN OR NOT TORCH_CPU OR NOT C10)
  message(FATAL_ERROR "Could not find Torch's headers and libraries in ${torch} or ${prefix}")
endif()

set(extension "roctx_recordfn-${KPACK_ROCTX_TAG}")
add_library(${extension} MODULE roctx_recordfn.cpp)
target_include_directories(${extension} SYSTEM PRIVATE "${ATEN}")
target_compile_definitions(${extension} PRIVATE _GLIBCXX_USE_CXX11_ABI=${cxx11_abi})
target_link_libraries(${extension} PRIVATE "${TORCH_CPU}" "${C10}")
# With no run path, it can bind only to the torch that the process has loaded.
set_target_properties(${extension} PROPERTIES
  PREFIX ""
  CXX_STANDARD 20
  LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>"
  SKIP_BUILD_RPATH ON)

install(TARGETS ${extension} LIBRARY DESTINATION lib/kpack)
