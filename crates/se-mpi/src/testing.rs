//! Support for tests that start jobs on this machine, with the MPIs that `ci/vendor` installs.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use se_loader::testing::or_skip;

/// The seconds after which a launcher ends a job.
const LIMIT: &str = "300";

/// An installed `mpirun`.
#[derive(Clone, Debug)]
pub struct Launcher {
    name: &'static str,
    program: PathBuf,
}

/// MPICH's and Open MPI's. One that is absent is skipped as by [`or_skip`].
pub fn launchers() -> Vec<Launcher> {
    let find = |name| {
        let vendor = std::env::var_os("SE_VENDOR_DIR").map(PathBuf::from);
        let program = vendor.map(|vendor| vendor.join(name).join("bin/mpirun"));
        let program = program.filter(|program| program.is_file());
        let absent = format!("{name} is not in SE_VENDOR_DIR: run ci/vendor");
        or_skip(program.ok_or(absent)).map(|program| Launcher { name, program })
    };
    ["mpich", "openmpi"].into_iter().filter_map(find).collect()
}

impl Launcher {
    /// `mpich` or `openmpi`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Starts `processes` copies of `program`, whose arguments may follow. They talk through shared
    /// memory alone, and for a limited time.
    pub fn command(&self, processes: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.program);
        let options = match self.name {
            "mpich" => "-launcher fork -hosts 127.0.0.1 -iface lo",
            _ => {
                "--allow-run-as-root --oversubscribe --bind-to none --host localhost \
                 --mca pml ob1 --mca btl self,sm --mca coll ^ucc,hcoll --mca osc sm"
            }
        };
        command.args(options.split_whitespace()).arg("-n").arg(processes.to_string()).arg(program);
        command.env("MPIEXEC_TIMEOUT", LIMIT).stdin(Stdio::null());
        command.env("MPIR_CVAR_CH4_NETMOD", "ucx").env("UCX_TLS", "self,sm");
        command
    }
}
