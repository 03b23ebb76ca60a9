// The little of HIP that clang needs to compile a kernel and its launch, without ROCm.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

typedef __SIZE_TYPE__ size_t;
typedef struct Stream *hipStream_t;

extern "C" int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                          hipStream_t stream = nullptr);
extern "C" int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, hipStream_t stream);

constexpr unsigned BLOCK = 64;

#ifdef __HIP__
static __device__ inline unsigned lane() { return __builtin_amdgcn_workitem_id_x(); }
static __device__ inline unsigned group() { return __builtin_amdgcn_workgroup_id_x(); }
static __device__ inline void barrier() { __builtin_amdgcn_s_barrier(); }
#endif
