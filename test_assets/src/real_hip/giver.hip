// A module that hands out the address of a template kernel, through a variable.
#include <stdio.h>
#include <stdlib.h>

#include "api.h"

template <typename T> __global__ void given(T *out) { out[lane()] = 9; }

STEP give_kernel(int) {
  char text[32];
  snprintf(text, sizeof text, "%p", (const void *)given<int>);
  return setenv("GIVEN_KERNEL", text, 1);
}
