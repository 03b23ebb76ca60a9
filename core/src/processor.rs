//! The GPUs that LLVM knows: their numbers in code objects, and their generic targets.

/// A GPU model, or a generic target that covers several.
///
/// ```
/// use kpack_core::processor::Processor;
///
/// let gfx1152 = Processor::by_name("gfx1152").unwrap();
/// assert_eq!(gfx1152.generic().unwrap().name(), "gfx11-generic");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    name: &'static str,
    number: u8,
    /// The number of the generic target that covers it, or 0.
    generic: u8,
}

/// The names in one string, and three bytes for each: a third of the flash of a table of structs.
macro_rules! processors {
    ($($generic:literal => $($name:literal $number:literal)*;)*) => {
        (concat!($($($name,)*)*), &[$($([$name.len() as u8, $number, $generic],)*)*])
    };
}

const PROCESSORS: (&str, &[[u8; 3]]) = processors! {
    0 => "gfx600" 0x20 "gfx601" 0x21 "gfx602" 0x3a "gfx700" 0x22 "gfx701" 0x23 "gfx702" 0x24
        "gfx703" 0x25 "gfx704" 0x26 "gfx705" 0x3b "gfx801" 0x28 "gfx802" 0x29 "gfx803" 0x2a
        "gfx805" 0x3c "gfx810" 0x2b "gfx908" 0x30 "gfx90a" 0x3f "gfx940" 0x40 "gfx941" 0x4b
        "gfx1250-strict" 0xeb;
    0x51 => "gfx900" 0x2c "gfx902" 0x2d "gfx904" 0x2e "gfx906" 0x2f "gfx909" 0x31 "gfx90c" 0x32;
    0x5f => "gfx942" 0x4c "gfx950" 0x4f;
    0x52 => "gfx1010" 0x33 "gfx1011" 0x34 "gfx1012" 0x35 "gfx1013" 0x42;
    0x53 => "gfx1030" 0x36 "gfx1031" 0x37 "gfx1032" 0x38 "gfx1033" 0x39 "gfx1034" 0x3e
        "gfx1035" 0x3d "gfx1036" 0x45;
    0x54 => "gfx1100" 0x41 "gfx1101" 0x46 "gfx1102" 0x47 "gfx1103" 0x44 "gfx1150" 0x43
        "gfx1151" 0x4a "gfx1152" 0x55 "gfx1153" 0x58 "gfx1154" 0x57;
    0x62 => "gfx1170" 0x5d "gfx1171" 0x5e "gfx1172" 0x5c;
    0x59 => "gfx1200" 0x48 "gfx1201" 0x4e;
    0x5b => "gfx1250" 0x49 "gfx1251" 0x5a;
    0x63 => "gfx1310" 0x50;
    0 => "gfx9-generic" 0x51 "gfx9-4-generic" 0x5f "gfx10-1-generic" 0x52 "gfx10-3-generic" 0x53
        "gfx11-generic" 0x54 "gfx11-7-generic" 0x62 "gfx12-generic" 0x59 "gfx12-5-generic" 0x5b
        "gfx13-generic" 0x63;
};

impl Processor {
    /// Every processor that this release knows.
    pub fn all() -> impl Iterator<Item = Self> {
        let (mut names, rows) = PROCESSORS;
        rows.iter().map_while(move |&[len, number, generic]| {
            let (name, rest) = names.split_at_checked(len.into())?;
            names = rest;
            Some(Self { name, number, generic })
        })
    }

    /// The processor with this name, such as `gfx90a`.
    pub fn by_name(name: &str) -> Option<Self> {
        Self::all().find(|processor| processor.name == name)
    }

    /// The processor with this number, which is the low byte of a code object's `e_flags`.
    pub(crate) fn by_number(number: u8) -> Option<Self> {
        Self::all().find(|processor| processor.number == number)
    }

    /// Its name, such as `gfx90a`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether it stands for several GPUs.
    pub fn is_generic(self) -> bool {
        self.name.ends_with("-generic")
    }

    /// Whether it is of the gfx12.5 family, where xnack is always on and so no part of a target.
    pub(crate) fn has_fixed_xnack(self) -> bool {
        self.name.starts_with("gfx125") || self.name.starts_with("gfx12-5")
    }

    /// The generic target whose code also runs on this GPU.
    pub fn generic(self) -> Option<Self> {
        Self::by_number(self.generic)
    }
}
