//! `kpack relink`

use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::Output;
use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_binary::{GpuCode, Rewrite};
use kpack_core::marker::Marker;
use kpack_pack::scan::{Kind, Scanner};
use kpack_pack::split::binary::encode_marker;

use super::terminal::{self, count, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split binary; without --search-path, any number of binaries and directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where its archives are, from its folder, such as ../.kpack/blas_@GFXARCH@.kpack
    #[arg(long, value_name = "P", num_args = 1.., required_unless_present_any = ["normalize", "any_hip", "shim"],
          value_parser = clap::builder::NonEmptyStringValueParser::new())]
    search_path: Vec<String>,
    #[command(flatten)]
    any_hip: super::arguments::AnyHip,
    /// Change a signed Windows binary, and drop its signature
    #[arg(long)]
    drop_signature: bool,
    /// Pin moved program header tables where old kernels look for them
    #[arg(long, conflicts_with_all = ["search_path", "drop_signature", "any_hip", "shim"])]
    normalize: bool,
    /// With --normalize: only report, and fail if any file needs it
    #[arg(long, conflicts_with_all = ["search_path", "any_hip", "shim"])]
    check: bool,
    /// With --normalize: also name the files that are left alone
    #[arg(short, long)]
    verbose: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    match &arguments.paths[..] {
        _ if arguments.normalize => normalize(&arguments),
        [_, _, ..] if !arguments.search_path.is_empty() => {
            Err(Error::new(ErrorKind::InvalidArgument, "--search-path takes one binary"))
        }
        paths => {
            binaries_in(paths)?.iter().try_for_each(|path| relink(path, &arguments).in_file(path))
        }
    }
}

fn relink(path: &Path, arguments: &Arguments) -> Result<()> {
    use kpack_pack::any_hip;
    let input = std::sync::Arc::new(Input::open(path)?);
    let Some(GpuCode::Split(split)) = kpack_binary::inspect(&input)? else {
        return Err(Error::refused("it is not a split binary"));
    };
    let old = Marker::parse(&split.marker)?;
    let mut paths = arguments.search_path.clone();
    if paths.is_empty() {
        paths.extend(old.search_paths().map(str::to_owned));
    }
    let marker = encode_marker(old.kernel_name(), &paths);
    let mut rewrite = kpack_binary::plan_relink(&input, &marker, arguments.drop_signature)?;
    if let Some(shim) =
        any_hip::choose_shim(arguments.any_hip.any_hip, arguments.any_hip.shim.as_deref())?
    {
        let relative = Path::new(&paths[0]).with_file_name(any_hip::shim_name(None));
        let attached = kpack_binary::plan_attach(
            &rewrite.preview(&input),
            &shim,
            &relative.to_string_lossy(),
        )?;
        rewrite = rewrite.then(attached);
        any_hip::write_shim(&shim, &kpack_base::paths::real_path(path).with_file_name(relative))?;
    }
    replace(&input, &rewrite)?;
    terminal::print(format_args!("{} now searches {}", path.display(), paths.join(", ")))
}

fn normalize(arguments: &Arguments) -> Result<()> {
    let mut needed = 0;
    for path in binaries_in(&arguments.paths)? {
        let (input, name) = (Input::open(&path)?, path.display());
        let Some(rewrite) = kpack_binary::plan_normalize(&input)? else {
            if arguments.verbose {
                terminal::print(format_args!("{name}: nothing to do"))?;
            }
            continue;
        };
        needed += 1;
        if arguments.check {
            terminal::print(format_args!("{name}: needs normalizing"))?;
        } else {
            replace(&input, &rewrite)?;
            let (before, after) = (size(input.len()), size(rewrite.size()));
            terminal::print(format_args!("{name}: normalized, {before} to {after}"))?;
        }
    }
    if arguments.check && needed > 0 {
        let files = count(needed, "file needs", "files need");
        return Err(Error::refused(format!("{files} `kpack relink --normalize`")));
    }
    terminal::print(match needed {
        0 => "No file needs normalizing".into(),
        _ => format!("Normalized {}", count(needed, "file", "files")),
    })
}

/// Each file that is named, and the split binaries of each tree.
fn binaries_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut binaries = Vec::new();
    for path in paths {
        let found = Scanner::with_handlers([]).collect(path)?.into_iter();
        let is_named = !path.is_dir();
        binaries.extend(found.filter(|it| is_named || it.kind == Kind::Split).map(|it| it.path()));
    }
    Ok(binaries)
}

fn replace(input: &Input, rewrite: &Rewrite) -> Result<()> {
    let (path, mut output) = (input.path(), Output::replacing(input)?);
    rewrite.write_to(input, &mut output.file).in_file(path)?;
    output.commit()?;
    rewrite.notes.iter().for_each(|note| terminal::note(format!("{}: {note}", path.display())));
    Ok(())
}
