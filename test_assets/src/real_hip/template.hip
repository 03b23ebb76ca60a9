// A template kernel. Each module that uses it registers the same weak symbol. NAME names the step.
#include "api.h"

template <typename T> __global__ void fill(T *out) { out[lane()] = 7; }

STEP NAME(int) { return launch((const void *)fill<int>); }
