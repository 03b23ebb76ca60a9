//! A PyTorch operator that launches from a split library, in a trace.

use std::fs;

use kpack_tests::catalog::{CMAKE, CXX, HIP_6, LLVM, PERFETTO, PYTORCH};
use kpack_tests::python_package::{Packages, torch_cache};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::python;
use serde_json::Value;

use crate::case::Case;

/// The first launch makes the shim read its variables before there is a trace.
const SCRIPT: &str = "import ctypes, sys
sys.path.insert(0, sys.argv[1])
import kpack, os, torch
os.environ['XDG_CACHE_HOME'] = sys.argv[2]
library = ctypes.CDLL('lib/libk.so')
print(library.launch_first(0))
operators = torch.library.Library('demo', 'DEF')
operators.define('launch(Tensor input) -> Tensor')
operators.impl('launch', lambda input: print(library.launch_second(0)) or input.clone(), 'CPU')
assert kpack.torch.install(native=sys.argv[3] == 'jit').tier == sys.argv[3]
with kpack.trace.record(sys.argv[3]), kpack.roctx.scope('step'):
    torch.ops.demo.launch(torch.ones(1))
";

#[test]
fn a_load_lies_beneath_its_operator() {
    require!(LLVM, HIP_6, PYTORCH, CMAKE, CXX, PERFETTO);
    let case = Case::standard(Hip::V6);
    let packages = Packages::stage();
    fs::write(case.path("split/train.py"), SCRIPT).unwrap();
    for (tier, operator) in [("jit", "demo::launch"), ("fallback", "demo.launch")] {
        let [python_program, packages, cache] =
            [PYTORCH.dir().join("bin/python"), packages.path().to_owned(), torch_cache()]
                .map(|it| it.display().to_string());
        case.run("split", &format!("{python_program} -B train.py {packages} {cache} {tier}"))
            .assert_launched(&["first", "second"]);

        let printed = python("read_trace.py").arg(case.path("split").join(tier)).succeeds();
        let trace: Value = serde_json::from_str(&printed).unwrap();
        for list in ["slices", "regions"] {
            let is_load =
                |range: &&Value| range["name"].as_str().unwrap().starts_with("kpack load ");
            let loads: Vec<_> = trace[list].as_array().unwrap().iter().filter(is_load).collect();
            assert_eq!(loads.len(), 1, "{tier} {list}");
            assert_eq!(loads[0]["parent"], operator, "{tier} {list}");
        }
        let costliest = &trace["summary"]["operators"][0];
        assert_eq!(
            (&costliest["name"], &costliest["loads"]),
            (&format!("step/{operator}").into(), &1.into())
        );
    }
}
