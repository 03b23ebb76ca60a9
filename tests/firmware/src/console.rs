//! Lines of `name=0xvalue` or `name=bytes` for the host. `core::fmt` stays out, so that sizes are the loader's.

use cortex_m_semihosting::{debug, hio};

fn print(parts: &[&[u8]]) {
    if let Ok(mut host) = hio::hstdout() {
        for part in parts {
            let _ = host.write_all(part);
        }
    }
}

/// Prints one named number.
#[inline(never)]
pub fn value(name: &str, mut value: u64) {
    let mut digits = [0; 16];
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[value as usize & 15];
        value >>= 4;
    }
    print(&[name.as_bytes(), b"=0x", &digits, b"\n"]);
}

/// Prints named bytes.
pub fn bytes(name: &str, bytes: &[u8]) {
    print(&[name.as_bytes(), b"="]);
    for byte in bytes {
        print(&[&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit) & 15])]);
    }
    print(&[b"\n"]);
}

/// Prints `done`, or the step that failed, and ends the emulator with a matching status.
pub fn exit(outcome: Result<(), &str>) -> ! {
    match outcome {
        Ok(()) => print(&[b"done\n"]),
        Err(step) => print(&[b"failed: ", step.as_bytes(), b"\n"]),
    }
    loop {
        debug::exit(outcome.map_err(drop));
    }
}
