; Two init and two fini kernels. From source, a compiler makes at most one of each for a module.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @open_outer() "device-init" { ret void }
define amdgpu_kernel void @close_outer() "device-fini" { ret void }
define amdgpu_kernel void @work() { ret void }
define amdgpu_kernel void @open_inner() "device-init" { ret void }
define amdgpu_kernel void @close_inner() "device-fini" { ret void }
