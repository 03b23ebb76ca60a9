// Stands in for main.c. Unwinding needs the tables that linkers put right after the bundles.
#include <stdexcept>

extern "C" void launch_saxpy(), launch_reduce(), launch_matmul();

// With no body in the file, this leaves the last segment far longer in memory.
static volatile char large_bss[64 << 20];

[[gnu::noinline]] static void fail() {
  if (!large_bss[sizeof large_bss - 1]) throw std::runtime_error("expected");
}

int main() {
  try {
    fail();
  } catch (const std::runtime_error &) {
    launch_saxpy();
    launch_reduce();
    launch_matmul();
    return 0;
  }
  return 1;
}
