//! Building HIP programs and libraries with clang, without ROCm.
