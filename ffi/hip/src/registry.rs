//! The modules of this process, and which one each host address belongs to.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use kpack_base::sys::ForkSafeMutex;

use crate::binary::Binary;
use crate::gpus;
use crate::module::{ADDRESSES, Module, Pointer};
use crate::readiness::Readiness;
use crate::report::guard;
use crate::runtime::Status;

#[derive(Default)]
struct Registry {
    binaries: Vec<Weak<Binary>>,
    /// By the handle that the binary was given, which is the module's address.
    modules: HashMap<Pointer, Arc<Module>>,
    /// A template's kernel is in many modules. As in HIP, the first to register it owns it.
    owners: HashMap<Pointer, Arc<Module>>,
}

fn with<T>(section: impl FnOnce(&mut Registry) -> T) -> T {
    static REGISTRY: ForkSafeMutex<Option<Registry>> = ForkSafeMutex::new(None);
    REGISTRY.with(|registry| section(registry.get_or_insert_default()))
}

/// The binary that holds this address, if it has a module already.
pub(crate) fn binary_holding(address: Pointer) -> Option<Arc<Binary>> {
    with(|registry| {
        registry
            .binaries
            .iter()
            .rev()
            .filter_map(Weak::upgrade)
            .find(|binary| binary.image.contains(address))
    })
}

pub(crate) fn add_binary(binary: Binary) -> Arc<Binary> {
    let binary = Arc::new(binary);
    with(|registry| {
        registry.binaries.retain(|known| known.strong_count() > 0);
        registry.binaries.push(Arc::downgrade(&binary));
    });
    binary
}

/// Returns the module's handle.
pub(crate) fn add_module(module: &Arc<Module>) -> Pointer {
    let handle = Arc::as_ptr(module).addr();
    with(|registry| registry.modules.insert(handle, module.clone()));
    handle
}

/// `None` for a handle of HIP's own, which a fat binary was given.
pub(crate) fn module(handle: Pointer) -> Option<Arc<Module>> {
    with(|registry| registry.modules.get(&handle).cloned())
}

/// Makes `module` the owner of an address, or returns the module that is.
pub(crate) fn claim(address: Pointer, module: &Arc<Module>) -> Result<(), Arc<Module>> {
    with(|registry| match registry.owners.entry(address) {
        Entry::Occupied(owner) => Err(owner.get().clone()),
        Entry::Vacant(place) => {
            place.insert(module.clone());
            ADDRESSES.insert(address);
            Ok(())
        }
    })
}

pub(crate) fn remove_module(handle: Pointer, addresses: &[Pointer]) {
    with(|registry| {
        registry.modules.remove(&handle);
        for address in addresses {
            registry.owners.remove(address);
            ADDRESSES.set(*address, Readiness::Ready);
        }
    });
}

pub(crate) fn owner(address: Pointer) -> Option<Arc<Module>> {
    with(|registry| registry.owners.get(&address).cloned())
}

/// Makes sure that HIP knows an address before a call names it. An error ends the call.
#[inline]
pub(crate) fn prepare(address: Pointer, stream: Pointer) -> Status {
    #[cold]
    fn prepare_slowly(address: Pointer, stream: Pointer) -> Status {
        if ADDRESSES.get(address) != Readiness::NotOnEveryGpu {
            guard(|| owner(address).map(|module| module.load_for_call()));
        }
        if ADDRESSES.get(address) == Readiness::NotOnEveryGpu {
            gpus::probe(address, stream)
        } else {
            0
        }
    }
    if ADDRESSES.get(address) == Readiness::Ready { 0 } else { prepare_slowly(address, stream) }
}

/// Tells the user what the address's module lacks, after a call that named it has failed.
#[cold]
pub(crate) fn explain(address: Pointer) {
    guard(|| owner(address).map(|module| module.explain()));
}
