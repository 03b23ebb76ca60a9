//! Reading the declarations of HIP's C calls out of its headers.

use std::fs;
use std::path::Path;

/// The headers that declare the runtime's calls.
const FILES: [&str; 2] = ["hip_runtime_api.h", "amd_detail/amd_hip_runtime_pt_api.h"];

/// The names of `const void*` parameters that point at plain data. Any other name counts as a host
/// address, so that a new one fails the test until someone has looked at it.
const DATA: [&str; 10] =
    ["arg", "code", "devPtr", "dev_ptr", "fatbin", "image", "ptr", "src", "srcHost", "value"];

/// The types that hold a kernel's host address, or whose own address is a variable's.
const HOLDERS: [&str; 4] =
    ["hipLaunchParams", "hipKernelNodeParams", "hipGraphNodeParams", "textureReference"];

/// The calls that only write such a type.
const WRITERS: [&str; 2] = ["hipGraphKernelNodeGetParams", "hipModuleGetTexRef"];

pub struct Call {
    pub name: String,
    /// The words of each parameter, with each `*` as a word.
    parameters: Vec<Vec<String>>,
}

impl Call {
    /// Whether it is given the host address of a kernel or variable.
    pub fn takes_host_address(&self) -> bool {
        let is_address = |words: &Vec<String>| match &words[..] {
            [first, second, star, name, ..] if [first, second, star] == ["const", "void", "*"] => {
                !DATA.contains(&name.as_str())
            }
            _ => words.iter().any(|word| HOLDERS.contains(&word.as_str())),
        };
        !WRITERS.contains(&self.name.as_str()) && self.parameters.iter().any(is_address)
    }
}

/// The calls that are declared in a folder such as `/usr/include/hip`.
pub fn calls(folder: &Path) -> Vec<Call> {
    let texts = FILES.map(|file| fs::read_to_string(folder.join(file)).expect(file));
    let code = without_comments(&texts.concat()).replace('*', " * ");
    code.split(';').filter_map(declaration).collect()
}

fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some((before, after)) = text.split_once('/') {
        code.push_str(before);
        text = match after.chars().next() {
            Some('*') => after.split_once("*/").unwrap().1,
            Some('/') => after.trim_start_matches(|c| c != '\n'),
            _ => after,
        };
    }
    code + text
}

/// The call that a statement declares, if it ends in `TYPE hipName(PARAMETERS)`.
fn declaration(statement: &str) -> Option<Call> {
    let inside = statement.trim_end().strip_suffix(')')?;
    // Default values have parentheses too, so the opening one is found by counting.
    let mut depth = 1;
    let open = inside.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    })?;
    let mut head = inside[..open].split_whitespace().rev();
    let name = head.next().filter(|name| name.starts_with("hip"))?;
    // Anything else before the name makes it a call in the body of an inline function.
    head.next().filter(|result| ["hipError_t", "int", "*"].contains(result))?;
    let words = |parameter: &str| parameter.split_whitespace().map(str::to_owned).collect();
    Some(Call { name: name.into(), parameters: inside[open + 1..].split(',').map(words).collect() })
}
