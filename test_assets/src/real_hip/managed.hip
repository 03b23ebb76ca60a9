// A module with a managed variable, which the host reads with no call to HIP.
#include "api.h"

__managed__ int shared_total = 17;

KERNEL add_to_total(int *out) { shared_total += *out; }

STEP launch_managed(int) { return launch((const void *)add_to_total); }

// Returns the new total.
STEP add_on_host(int amount) { return shared_total += amount; }
