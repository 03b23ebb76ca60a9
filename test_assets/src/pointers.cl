// Device code whose data holds pointers, so that loading it takes relocations.
#define VISIBLE __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))

extern VISIBLE global int outside[], elsewhere;
VISIBLE global int exported[4] = {1, 2, 3, 4};
HIDDEN global int internal[4] = {5, 6, 7, 8};
// In .bss, and more than a page of it.
VISIBLE global int zeroed[3000];

// RELATIVE64 for the hidden variable; ABS64 for the rest, with addends of both signs.
VISIBLE global int *global pointers[] = {
    &internal[1], &exported[2], &zeroed[2999], &outside[3], outside - 5, &elsewhere,
};

kernel void gather(global int *out, uint index) { *out = *pointers[index] + elsewhere; }

__attribute__((reqd_work_group_size(64, 2, 1)))
kernel void rotate(global int *data, local int *extra, char step) {
  local volatile int shared[64];
  uint lane = __builtin_amdgcn_workitem_id_x();
  shared[lane] = data[lane] + extra[lane];
  data[lane] = shared[(lane + step) % 64];
}
