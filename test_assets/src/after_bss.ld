/* Puts the bundles last, as older HIP toolchains did for -fgpu-rdc links. */
SECTIONS { .hip_fatbin : ALIGN(4096) { *(.hip_fatbin) } } INSERT AFTER .bss;
