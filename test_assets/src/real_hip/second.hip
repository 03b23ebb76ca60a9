// A module with a variable.
#include "api.h"

__device__ int counter = 41;

KERNEL second(int *out) { out[lane()] = counter++; }

STEP launch_second(int) { return launch((const void *)second); }

STEP write_counter(int value) {
  return hipMemcpyToSymbol(&counter, &value, sizeof value, 0, HOST_TO_DEVICE);
}

// The rest return what they find, or HIP's error negated.

STEP read_counter(int) {
  int value = 0;
  TRY(-hipMemcpyFromSymbol(&value, &counter, sizeof value, 0, DEVICE_TO_HOST));
  return value;
}

// On the stand-in driver, the host can read device memory.
STEP peek_counter(int) {
  void *address;
  TRY(-hipGetSymbolAddress(&address, &counter));
  return *(int *)address;
}

STEP counter_size(int) {
  size_t size;
  TRY(-hipGetSymbolSize(&size, &counter));
  return size;
}
