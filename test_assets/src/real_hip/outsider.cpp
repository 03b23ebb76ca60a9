// Host code that hands another binary's exported kernel and variable straight to HIP.
#include "api.h"

extern "C" const char first[];
extern int counter;

STEP launch_exported(int) { return launch(first); }

// Returns the value, or HIP's error negated.
STEP read_exported(int) {
  int value = 0;
  TRY(-hipMemcpyFromSymbol(&value, &counter, sizeof value, 0, DEVICE_TO_HOST));
  return value;
}
