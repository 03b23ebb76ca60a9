//! Written by `cargo xtask bindings` from the HSA runtime's headers. Do not edit.

#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, unused_imports)]

pub type __uint32_t = ::std::os::raw::c_uint;
pub const HSA_STATUS_SUCCESS: hsa_status_t = 0;
pub const HSA_STATUS_ERROR_OUT_OF_RESOURCES: hsa_status_t = 4104;
pub const HSA_STATUS_ERROR_INVALID_ISA_NAME: hsa_status_t = 4119;
pub const HSA_STATUS_ERROR_INVALID_CODE_OBJECT: hsa_status_t = 4112;
pub const HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: hsa_status_t = 4115;
pub type hsa_status_t = ::std::os::raw::c_uint;
pub const HSA_PROFILE_FULL: hsa_profile_t = 1;
pub type hsa_profile_t = ::std::os::raw::c_uint;
pub const HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: hsa_system_info_t = 3;
pub type hsa_system_info_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_agent_s {
    pub handle: u64,
}
pub type hsa_agent_t = hsa_agent_s;
pub const HSA_DEVICE_TYPE_CPU: hsa_device_type_t = 0;
pub const HSA_DEVICE_TYPE_GPU: hsa_device_type_t = 1;
pub type hsa_device_type_t = ::std::os::raw::c_uint;
pub const HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT: hsa_default_float_rounding_mode_t = 0;
pub type hsa_default_float_rounding_mode_t = ::std::os::raw::c_uint;
pub const HSA_AGENT_INFO_QUEUE_MIN_SIZE: hsa_agent_info_t = 13;
pub const HSA_AGENT_INFO_DEVICE: hsa_agent_info_t = 17;
pub type hsa_agent_info_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_signal_s {
    pub handle: u64,
}
pub type hsa_signal_t = hsa_signal_s;
pub type hsa_signal_value_t = i64;
pub const HSA_SIGNAL_CONDITION_EQ: hsa_signal_condition_t = 0;
pub type hsa_signal_condition_t = ::std::os::raw::c_uint;
pub const HSA_WAIT_STATE_BLOCKED: hsa_wait_state_t = 0;
pub type hsa_wait_state_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_region_s {
    pub handle: u64,
}
pub type hsa_region_t = hsa_region_s;
pub const HSA_QUEUE_TYPE_MULTI: hsa_queue_type_t = 0;
pub type hsa_queue_type_t = ::std::os::raw::c_uint;
pub type hsa_queue_type32_t = u32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_queue_s {
    pub type_: hsa_queue_type32_t,
    pub features: u32,
    pub base_address: *mut ::std::os::raw::c_void,
    pub doorbell_signal: hsa_signal_t,
    pub size: u32,
    pub reserved1: u32,
    pub id: u64,
}
pub type hsa_queue_t = hsa_queue_s;
pub const HSA_REGION_SEGMENT_GLOBAL: hsa_region_segment_t = 0;
pub type hsa_region_segment_t = ::std::os::raw::c_uint;
pub const HSA_REGION_GLOBAL_FLAG_KERNARG: hsa_region_global_flag_t = 1;
pub type hsa_region_global_flag_t = ::std::os::raw::c_uint;
pub const HSA_REGION_INFO_SEGMENT: hsa_region_info_t = 0;
pub const HSA_REGION_INFO_GLOBAL_FLAGS: hsa_region_info_t = 1;
pub type hsa_region_info_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_isa_s {
    pub handle: u64,
}
pub type hsa_isa_t = hsa_isa_s;
pub const HSA_ISA_INFO_NAME_LENGTH: hsa_isa_info_t = 0;
pub const HSA_ISA_INFO_NAME: hsa_isa_info_t = 1;
pub type hsa_isa_info_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_code_object_reader_s {
    pub handle: u64,
}
pub type hsa_code_object_reader_t = hsa_code_object_reader_s;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_executable_s {
    pub handle: u64,
}
pub type hsa_executable_t = hsa_executable_s;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_loaded_code_object_s {
    pub handle: u64,
}
pub type hsa_loaded_code_object_t = hsa_loaded_code_object_s;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_executable_symbol_s {
    pub handle: u64,
}
pub type hsa_executable_symbol_t = hsa_executable_symbol_s;
pub const HSA_SYMBOL_KIND_VARIABLE: hsa_symbol_kind_t = 0;
pub const HSA_SYMBOL_KIND_KERNEL: hsa_symbol_kind_t = 1;
pub type hsa_symbol_kind_t = ::std::os::raw::c_uint;
pub const HSA_EXECUTABLE_SYMBOL_INFO_TYPE: hsa_executable_symbol_info_t = 0;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: hsa_executable_symbol_info_t = 21;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: hsa_executable_symbol_info_t = 22;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: hsa_executable_symbol_info_t = 11;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT:
    hsa_executable_symbol_info_t = 12;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE: hsa_executable_symbol_info_t = 13;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE: hsa_executable_symbol_info_t = 14;
pub type hsa_executable_symbol_info_t = ::std::os::raw::c_uint;
pub const HSA_AMD_AGENT_INFO_PRODUCT_NAME: hsa_amd_agent_info_s = 40969;
pub type hsa_amd_agent_info_s = ::std::os::raw::c_uint;
pub use self::hsa_amd_agent_info_s as hsa_amd_agent_info_t;
pub struct Api {
    __library: ::libloading::Library,
    pub hsa_status_string: unsafe extern "C" fn(
        status: hsa_status_t,
        status_string: *mut *const ::std::os::raw::c_char,
    ) -> hsa_status_t,
    pub hsa_init: unsafe extern "C" fn() -> hsa_status_t,
    pub hsa_shut_down: unsafe extern "C" fn() -> hsa_status_t,
    pub hsa_system_get_info: unsafe extern "C" fn(
        attribute: hsa_system_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_agent_get_info: unsafe extern "C" fn(
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_iterate_agents: unsafe extern "C" fn(
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                agent: hsa_agent_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_signal_create: unsafe extern "C" fn(
        initial_value: hsa_signal_value_t,
        num_consumers: u32,
        consumers: *const hsa_agent_t,
        signal: *mut hsa_signal_t,
    ) -> hsa_status_t,
    pub hsa_signal_destroy: unsafe extern "C" fn(signal: hsa_signal_t) -> hsa_status_t,
    pub hsa_signal_store_screlease:
        unsafe extern "C" fn(signal: hsa_signal_t, value: hsa_signal_value_t),
    pub hsa_signal_wait_scacquire: unsafe extern "C" fn(
        signal: hsa_signal_t,
        condition: hsa_signal_condition_t,
        compare_value: hsa_signal_value_t,
        timeout_hint: u64,
        wait_state_hint: hsa_wait_state_t,
    ) -> hsa_signal_value_t,
    pub hsa_queue_create: unsafe extern "C" fn(
        agent: hsa_agent_t,
        size: u32,
        type_: hsa_queue_type32_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                status: hsa_status_t,
                source: *mut hsa_queue_t,
                data: *mut ::std::os::raw::c_void,
            ),
        >,
        data: *mut ::std::os::raw::c_void,
        private_segment_size: u32,
        group_segment_size: u32,
        queue: *mut *mut hsa_queue_t,
    ) -> hsa_status_t,
    pub hsa_queue_destroy: unsafe extern "C" fn(queue: *mut hsa_queue_t) -> hsa_status_t,
    pub hsa_queue_add_write_index_relaxed:
        unsafe extern "C" fn(queue: *const hsa_queue_t, value: u64) -> u64,
    pub hsa_region_get_info: unsafe extern "C" fn(
        region: hsa_region_t,
        attribute: hsa_region_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_agent_iterate_regions: unsafe extern "C" fn(
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                region: hsa_region_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_memory_allocate: unsafe extern "C" fn(
        region: hsa_region_t,
        size: usize,
        ptr: *mut *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_memory_free: unsafe extern "C" fn(ptr: *mut ::std::os::raw::c_void) -> hsa_status_t,
    pub hsa_agent_iterate_isas: unsafe extern "C" fn(
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(isa: hsa_isa_t, data: *mut ::std::os::raw::c_void) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_isa_get_info_alt: unsafe extern "C" fn(
        isa: hsa_isa_t,
        attribute: hsa_isa_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_code_object_reader_create_from_memory: unsafe extern "C" fn(
        code_object: *const ::std::os::raw::c_void,
        size: usize,
        code_object_reader: *mut hsa_code_object_reader_t,
    ) -> hsa_status_t,
    pub hsa_code_object_reader_destroy:
        unsafe extern "C" fn(code_object_reader: hsa_code_object_reader_t) -> hsa_status_t,
    pub hsa_executable_create_alt: unsafe extern "C" fn(
        profile: hsa_profile_t,
        default_float_rounding_mode: hsa_default_float_rounding_mode_t,
        options: *const ::std::os::raw::c_char,
        executable: *mut hsa_executable_t,
    ) -> hsa_status_t,
    pub hsa_executable_destroy: unsafe extern "C" fn(executable: hsa_executable_t) -> hsa_status_t,
    pub hsa_executable_load_agent_code_object: unsafe extern "C" fn(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        code_object_reader: hsa_code_object_reader_t,
        options: *const ::std::os::raw::c_char,
        loaded_code_object: *mut hsa_loaded_code_object_t,
    ) -> hsa_status_t,
    pub hsa_executable_freeze: unsafe extern "C" fn(
        executable: hsa_executable_t,
        options: *const ::std::os::raw::c_char,
    ) -> hsa_status_t,
    pub hsa_executable_agent_global_variable_define: unsafe extern "C" fn(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        variable_name: *const ::std::os::raw::c_char,
        address: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_executable_get_symbol_by_name: unsafe extern "C" fn(
        executable: hsa_executable_t,
        symbol_name: *const ::std::os::raw::c_char,
        agent: *const hsa_agent_t,
        symbol: *mut hsa_executable_symbol_t,
    ) -> hsa_status_t,
    pub hsa_executable_symbol_get_info: unsafe extern "C" fn(
        executable_symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
}
impl Api {
    pub unsafe fn from_library<L>(library: L) -> Result<Self, ::libloading::Error>
    where
        L: Into<::libloading::Library>,
    {
        let __library = library.into();
        let hsa_status_string = __library.get(b"hsa_status_string\0").map(|sym| *sym)?;
        let hsa_init = __library.get(b"hsa_init\0").map(|sym| *sym)?;
        let hsa_shut_down = __library.get(b"hsa_shut_down\0").map(|sym| *sym)?;
        let hsa_system_get_info = __library.get(b"hsa_system_get_info\0").map(|sym| *sym)?;
        let hsa_agent_get_info = __library.get(b"hsa_agent_get_info\0").map(|sym| *sym)?;
        let hsa_iterate_agents = __library.get(b"hsa_iterate_agents\0").map(|sym| *sym)?;
        let hsa_signal_create = __library.get(b"hsa_signal_create\0").map(|sym| *sym)?;
        let hsa_signal_destroy = __library.get(b"hsa_signal_destroy\0").map(|sym| *sym)?;
        let hsa_signal_store_screlease =
            __library.get(b"hsa_signal_store_screlease\0").map(|sym| *sym)?;
        let hsa_signal_wait_scacquire =
            __library.get(b"hsa_signal_wait_scacquire\0").map(|sym| *sym)?;
        let hsa_queue_create = __library.get(b"hsa_queue_create\0").map(|sym| *sym)?;
        let hsa_queue_destroy = __library.get(b"hsa_queue_destroy\0").map(|sym| *sym)?;
        let hsa_queue_add_write_index_relaxed =
            __library.get(b"hsa_queue_add_write_index_relaxed\0").map(|sym| *sym)?;
        let hsa_region_get_info = __library.get(b"hsa_region_get_info\0").map(|sym| *sym)?;
        let hsa_agent_iterate_regions =
            __library.get(b"hsa_agent_iterate_regions\0").map(|sym| *sym)?;
        let hsa_memory_allocate = __library.get(b"hsa_memory_allocate\0").map(|sym| *sym)?;
        let hsa_memory_free = __library.get(b"hsa_memory_free\0").map(|sym| *sym)?;
        let hsa_agent_iterate_isas = __library.get(b"hsa_agent_iterate_isas\0").map(|sym| *sym)?;
        let hsa_isa_get_info_alt = __library.get(b"hsa_isa_get_info_alt\0").map(|sym| *sym)?;
        let hsa_code_object_reader_create_from_memory =
            __library.get(b"hsa_code_object_reader_create_from_memory\0").map(|sym| *sym)?;
        let hsa_code_object_reader_destroy =
            __library.get(b"hsa_code_object_reader_destroy\0").map(|sym| *sym)?;
        let hsa_executable_create_alt =
            __library.get(b"hsa_executable_create_alt\0").map(|sym| *sym)?;
        let hsa_executable_destroy = __library.get(b"hsa_executable_destroy\0").map(|sym| *sym)?;
        let hsa_executable_load_agent_code_object =
            __library.get(b"hsa_executable_load_agent_code_object\0").map(|sym| *sym)?;
        let hsa_executable_freeze = __library.get(b"hsa_executable_freeze\0").map(|sym| *sym)?;
        let hsa_executable_agent_global_variable_define =
            __library.get(b"hsa_executable_agent_global_variable_define\0").map(|sym| *sym)?;
        let hsa_executable_get_symbol_by_name =
            __library.get(b"hsa_executable_get_symbol_by_name\0").map(|sym| *sym)?;
        let hsa_executable_symbol_get_info =
            __library.get(b"hsa_executable_symbol_get_info\0").map(|sym| *sym)?;
        Ok(Api {
            __library,
            hsa_status_string,
            hsa_init,
            hsa_shut_down,
            hsa_system_get_info,
            hsa_agent_get_info,
            hsa_iterate_agents,
            hsa_signal_create,
            hsa_signal_destroy,
            hsa_signal_store_screlease,
            hsa_signal_wait_scacquire,
            hsa_queue_create,
            hsa_queue_destroy,
            hsa_queue_add_write_index_relaxed,
            hsa_region_get_info,
            hsa_agent_iterate_regions,
            hsa_memory_allocate,
            hsa_memory_free,
            hsa_agent_iterate_isas,
            hsa_isa_get_info_alt,
            hsa_code_object_reader_create_from_memory,
            hsa_code_object_reader_destroy,
            hsa_executable_create_alt,
            hsa_executable_destroy,
            hsa_executable_load_agent_code_object,
            hsa_executable_freeze,
            hsa_executable_agent_global_variable_define,
            hsa_executable_get_symbol_by_name,
            hsa_executable_symbol_get_info,
        })
    }
}
