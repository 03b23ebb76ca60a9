//! How many bytes of instructions a function has.

use std::cell::OnceCell;

use kpack_core::code_object::{CodeObject, Location, Symbol};

/// The sizes of one code object's functions.
pub(crate) struct FunctionSizes<'a> {
    code: &'a CodeObject<'a>,
    /// Where each function starts and each executable segment ends, in order.
    borders: OnceCell<Vec<u64>>,
}

impl<'a> FunctionSizes<'a> {
    pub fn new(code: &'a CodeObject<'a>) -> Self {
        Self { code, borders: OnceCell::new() }
    }

    /// Assembly, such as Tensile's, states no size. Such a function reaches to the next one's entry.
    pub fn of(&self, symbol: &Symbol<'_>) -> u64 {
        let (0, Some(start)) = (symbol.size, start_of(symbol)) else { return symbol.size };
        let borders = self.borders.get_or_init(|| {
            let code = self.code.segments().filter(|segment| segment.executable);
            let mut borders = Vec::from_iter(code.map(|segment| segment.address + segment.size));
            borders.extend(self.code.symbols().flatten().filter_map(|symbol| start_of(&symbol)));
            borders.sort_unstable();
            borders
        });
        borders.get(borders.partition_point(|&border| border <= start)).map_or(0, |end| end - start)
    }
}

fn start_of(symbol: &Symbol<'_>) -> Option<u64> {
    match symbol.location {
        Location::Image(start) if symbol.is_function => Some(start),
        _ => None,
    }
}
