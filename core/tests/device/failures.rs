//! A failure at any step gives everything back.

use kpack_core::code_object::CodeObject;

use super::code::{gpu, saxpy};
use super::*;

const BROKEN: Error = Error::Device("the link is down");

/// Fails every request after its first `working` ones.
struct Failing {
    device: SoftwareDevice,
    working: usize,
    requests: Vec<&'static str>,
}

impl Failing {
    fn request(&mut self, name: &'static str) -> Result<&mut SoftwareDevice, Error> {
        self.requests.push(name);
        if self.requests.len() > self.working { Err(BROKEN) } else { Ok(&mut self.device) }
    }
}

impl Device for Failing {
    fn page_size(&self) -> u64 {
        self.device.page_size()
    }

    fn map(&mut self, message: &MmuMapMsg) -> Result<(), Error> {
        self.request("map")?.map(message)
    }

    fn unmap(&mut self, pe: PeId, va: u64) {
        self.device.unmap(pe, va);
    }

    fn write(&mut self, pe: PeId, va: u64, bytes: &[u8]) -> Result<(), Error> {
        self.request("write")?.write(pe, va, bytes)
    }

    fn read(&mut self, pe: PeId, va: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.request("read")?.read(pe, va, bytes)
    }

    fn invalidate_instruction_cache(&mut self, pe: PeId) -> Result<(), Error> {
        self.request("invalidate")?.invalidate_instruction_cache(pe)
    }
}

#[test]
fn a_device_may_fail_at_any_request_while_code_is_deployed() {
    let file = saxpy();
    let object = CodeObject::parse(&file).unwrap();
    for working in 0.. {
        let (mut memory, mut device) = machine();
        deploy_w(&mut memory).map(&mut device).unwrap();
        let before = state(&memory, &device);
        let mut failing = Failing { device, working, requests: Vec::new() };
        let Err(error) = memory.deploy_code(&mut failing, &object, &gpu(), &[0, 1], |_| None)
        else {
            assert_eq!(failing.requests.len(), working);
            failing.requests.dedup();
            assert_eq!(failing.requests, ["map", "write", "invalidate", "write", "invalidate"]);
            break;
        };
        assert_eq!(error, BROKEN.into());
        assert_eq!(state(&memory, &failing.device), before, "after {working} requests");
    }
}

#[test]
fn a_device_may_fail_at_any_request_while_a_tensor_is_mapped() {
    for working in 0..64 {
        let (mut memory, device) = machine();
        let mut failing = Failing { device, working, requests: Vec::new() };
        assert_eq!(deploy_w(&mut memory).map(&mut failing), Err(BROKEN));
        assert_eq!(entries(&failing.device), [0; 8]);
    }
}

#[test]
fn any_pe_may_be_full() {
    let file = saxpy();
    let object = CodeObject::parse(&file).unwrap();
    for pe_index in 0..8 {
        let (mut memory, mut device) = machine();
        let all = Placement::Shards(vec![ShardSpec { pe_index, offset_bytes: 0, nbytes: 6 << 30 }]);
        let _all = memory.deploy_tensor("all", &[6 << 30], DType::U8, &all).unwrap();
        let before = state(&memory, &device);
        let full = |size| Error::OutOfMemory { pe: pe(pe_index), kind: MemoryKind::Hbm, size };
        let tensor = memory.deploy_tensor("W", &W, DType::F16, &Placement::ColumnWise(8));
        assert_eq!(tensor, Err(full(131_072)));
        let pes = Vec::from_iter(0..8);
        let code = memory.deploy_code(&mut device, &object, &gpu(), &pes, |_| None);
        assert_eq!(code.err(), Some(full(0x4000).into()));
        assert_eq!(state(&memory, &device), before);
    }
}

#[test]
fn addresses_may_run_out() {
    let (mut memory, device) = machine();
    let before = state(&memory, &device);
    let tensor = memory.deploy_tensor("x", &[72 << 30], DType::U8, &Placement::RowWise(8));
    assert_eq!(tensor, Err(Error::OutOfAddresses(72 << 30)));
    assert_eq!(state(&memory, &device), before);
}

#[test]
fn releasing_what_was_never_allocated_changes_nothing() {
    let (mut memory, mut device) = machine();
    deploy_w(&mut memory).map(&mut device).unwrap();
    let before = state(&memory, &device);
    let stranger = TensorHandle::new("A", &W, DType::F16, vec![], BASE).unwrap();
    assert_eq!(memory.release_tensor(&mut device, stranger), Err(Error::NotAllocated(BASE)));
    assert_eq!(state(&memory, &device), before);
}
