// Gives a roctx that only CMake can find a shared library that kpack can open.

#ifdef KPACK_ROCTX_LEGACY
#include <roctracer/roctx.h>
#else
#include <rocprofiler-sdk-roctx/roctx.h>
#endif

extern "C" {

int kpack_roctx_abi() { return KPACK_ROCTX_ABI; }

int kpack_roctx_push(const char *text) { return roctxRangePushA(text); }

int kpack_roctx_pop() { return roctxRangePop(); }
}
