//! Makes the shared libraries that bear the vendors' names.
//!
//! Each is a few lines of C++ whose symbols resolve to the simulator's functions, at no cost to a
//! call. So each exports only its own functions, any can be left out, and all share one state.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::library::{LIBRARIES, Library};
use crate::settings::{self, Settings};

const SIMULATOR: &str = "libse_sim.so";

/// Finds this crate's shared library, which Cargo builds along with its Rust library.
pub(super) fn simulator() -> io::Result<PathBuf> {
    let program = env::current_exe()?;
    let near = program
        .ancestors()
        .skip(1)
        .take(2)
        .flat_map(|folder| [folder.join("deps"), folder.to_owned()]);
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let files = near.chain(env::split_paths(&path)).map(|folder| folder.join(SIMULATOR));
    let found = settings::file("library").into_iter().chain(files).find(|file| file.is_file());
    let help = || {
        format!(
            "{SIMULATOR} is not beside {}; build se-sim, or set SE_SIM_LIBRARY",
            program.display()
        )
    };
    found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, help()))?.canonicalize()
}

/// Where what is made for `simulator` goes.
pub(super) fn workshop(simulator: &Path) -> PathBuf {
    simulator.with_file_name("se-sim")
}

/// The folder of the libraries that `settings` describe, which is made if need be.
pub(super) fn libraries(simulator: &Path, settings: &Settings) -> io::Result<PathBuf> {
    let present =
        LIBRARIES.iter().filter(|library| !settings.hidden.iter().any(|name| name == library.stem));
    let files: Vec<_> = present
        .map(|library| (library.stem, (library.major)(settings), source(library, settings)))
        .collect();
    // A rebuilt simulator gets a new folder, so that nothing keyed by its path takes it for the old
    // one.
    let mut hasher = DefaultHasher::new();
    (&files, simulator, simulator.metadata()?.modified()?).hash(&mut hasher);
    let folder = workshop(simulator).join(format!("{:016x}", hasher.finish()));
    if folder.is_dir() {
        return Ok(folder);
    }
    fs::create_dir_all(workshop(simulator))?;
    let draft = tempfile::tempdir_in(workshop(simulator))?;
    for (stem, major, source) in files {
        let name = format!("lib{stem}.so.{major}");
        link(simulator, &source, draft.path(), &name)?;
        symlink(&name, draft.path().join(format!("lib{stem}.so")))?;
    }
    // Whoever renames first has made the same files.
    fs::rename(draft.path(), &folder)
        .or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(cause) })?;
    Ok(folder)
}

fn source(library: &Library, settings: &Settings) -> String {
    let mut text =
        String::from("extern \"C\" {\nvoid (*se_sim_symbol(const char*, const char*))();\n");
    let stem = library.stem;
    for (name, _) in library.symbols(&settings.hidden) {
        _ = writeln!(
            text,
            "__attribute__((visibility(\"hidden\")))\n\
             void (*find_{name}())() {{ return se_sim_symbol(\"{stem}\", \"{name}\"); }}\n\
             __attribute__((ifunc(\"find_{name}\"))) void {name}();"
        );
    }
    text + "}\n"
}

fn link(simulator: &Path, source: &str, folder: &Path, name: &str) -> io::Result<()> {
    let file = folder.join("source.cpp");
    fs::write(&file, source)?;
    let mut command = Command::new(se_kernel::host::compiler().map_err(io::Error::other)?);
    command
        .args(["-shared", "-fPIC", "-nostdlib", "-o"])
        .arg(folder.join(name))
        .arg(&file)
        .arg(simulator);
    // The simulator has threads and exit handlers, so it must stay loaded.
    let output = command.arg(format!("-Wl,-soname,{name},-z,now,-z,nodelete")).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "cannot link {name}: {}",
            String::from_utf8_lossy(&output.stderr)
        )));
    }
    fs::remove_file(file)
}
