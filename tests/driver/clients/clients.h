// Programs that call ROCm's libraries. They need no header or library of ROCm to build.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SIDE = 512 };

typedef int hipMalloc(void **address, size_t size);
typedef int hipDeviceSynchronize(void);

// A function of the library that was named, or of one that it needs, such as HIP.
void *function(const char *name);
// Ends the program unless the status is 0.
void check(const char *name, int status);
#define CALL(name, ...) check(#name, ((name *)function(#name))(__VA_ARGS__))

// Room for a square matrix of floats.
void *new_matrix(void);

// Each is given the number of its thread, from 0.
void use_rocblas(int thread);
void use_hipblaslt(int thread);
void use_miopen(int thread);
