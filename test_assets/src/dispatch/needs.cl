// Kernels with the needs that only OpenCL can state. Built unoptimized, each lists every service.
int printf(constant char *format, ...);

kernel void prints(int value) { printf("%d\n", value); }

kernel void locals(local char *bytes, local long *words) { *words = *bytes; }

kernel __attribute__((reqd_work_group_size(8, 4, 2))) void shaped(void) {}
