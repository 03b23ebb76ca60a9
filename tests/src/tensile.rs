//! A small Tensile database that is whole, made of the code in `libfat.so`.

use std::path::Path;

use kpack_core::code_object::CodeObject;
use serde_json::{Value, json};

use crate::files::put;
use crate::libfat::object_of_build;

/// The MessagePack of a value that has only maps, arrays and strings.
pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    match value {
        Value::Object(map) => {
            rmp::encode::write_map_len(&mut bytes, map.len() as u32).unwrap();
            bytes.extend(
                map.iter().flat_map(|(key, value)| [encode(&json!(key)), encode(value)].concat()),
            );
        }
        Value::Array(items) => {
            rmp::encode::write_array_len(&mut bytes, items.len() as u32).unwrap();
            bytes.extend(items.iter().flat_map(encode));
        }
        text => rmp::encode::write_str(&mut bytes, text.as_str().expect("a string")).unwrap(),
    }
    bytes
}

/// A table that names the kernel of a code object many times, as real ones repeat themselves.
fn table_of(object: &[u8]) -> Vec<u8> {
    let metadata = CodeObject::parse(object).unwrap().metadata().unwrap();
    let solution = json!({"name": metadata.kernels().next().unwrap().name});
    encode(&json!({"solutions": vec![solution; 200], "library": {"type": "Problem"}}))
}

/// The name of a GPU's index.
pub fn index(gpu: &str) -> String {
    format!("TensileLibrary_lazy_{gpu}.dat")
}

/// The name of a GPU's own part, without `.dat` or `.co`.
pub fn part(gpu: &str) -> String {
    format!("TensileLibrary_Type_SS_{gpu}")
}

/// The table that all GPUs share, without `.dat`.
pub const FALLBACK: &str = "TensileLibrary_Type_HH_fallback";

/// Writes the files for some of gfx900, gfx1030 and gfx1100 into a database's folder.
pub fn put_database(folder: &Path, gpus: &[&str]) {
    for gpu in gpus {
        let [helpers, own, fallback] = [0, 1, 2].map(|index| object_of_build(0, index, gpu));
        let parts =
            [part(gpu), FALLBACK.into()].map(|it| json!({"type": "Placeholder", "value": it}));
        put(folder.join(index(gpu)), encode(&json!({"solutions": [], "library": {"rows": parts}})));
        put(folder.join(format!("Kernels.so-000-{gpu}.hsaco")), helpers);
        put(folder.join(part(gpu) + ".dat"), table_of(&own));
        put(folder.join(part(gpu) + ".co"), own);
        put(folder.join(format!("{FALLBACK}.dat")), table_of(&fallback));
        put(folder.join(format!("{FALLBACK}_{gpu}.hsaco")), fallback);
    }
}
