//! A table of a Tensile database.
#![no_main]

use kpack_binary::TensileTable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(table) = TensileTable::parse(bytes) else { return };
    assert!(table.kernels.len() + table.parts.len() <= bytes.len());
    // A library reads one value, so what follows it changes nothing.
    assert_eq!(TensileTable::parse(&[bytes, b"\xc1"].concat()).ok().as_ref(), Some(&table));
});
