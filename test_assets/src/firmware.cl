// The kernel that the firmware images load. Its table of pointers needs relocating, and one of
// them leads to a variable that the firmware owns.
extern __attribute__((visibility("default"))) global float firmware_gain;
static global float weights[4] = {0.5f, 0.25f, 0.125f, 0.125f};
global float *global sources[2] = {&weights[1], &firmware_gain};
global float history[64];

kernel void scale(global float *values, int count) {
    local float tile[64];
    int at = __builtin_amdgcn_workitem_id_x();
    tile[at] = at < count ? values[at] : 0;
    __builtin_amdgcn_s_barrier();
    history[at] = tile[63 - at];
    values[at] = history[at] * *sources[at & 1];
}
