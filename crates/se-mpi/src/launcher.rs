//! What the launcher that started this process has told it.

use std::path::{Path, PathBuf};

use se_core::{Error, ErrorKind, Result};

/// The libraries that share an ABI, and can be started by each other's launchers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Also Intel MPI, MVAPICH and Cray's.
    Mpich,
    OpenMpi,
}

/// A process's place in a job, by its variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    /// The variable that gives it away.
    pub(crate) variable: &'static str,
    /// The libraries that can talk to this launcher, the likeliest first.
    pub(crate) families: &'static [Family],
    pub(crate) rank: usize,
    pub(crate) size: Option<usize>,
}

/// The variables of each launcher for the rank and the size. A launcher inside a scheduler's job
/// inherits the scheduler's, so the more specific come first.
const LAUNCHERS: [(&str, &str, &[Family]); 6] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &[Family::OpenMpi]),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", &[Family::Mpich]),
    ("PMI_RANK", "PMI_SIZE", &[Family::Mpich]),
    ("PMI_ID", "PMI_SIZE", &[Family::Mpich]),
    ("PALS_RANKID", "PMI_SIZE", &[Family::Mpich]),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS", &[Family::OpenMpi, Family::Mpich]),
];

/// How the names of launchers and of their daemons begin.
const PROGRAMS: [&str; 6] = ["mpirun", "mpiexec", "mpispawn", "hydra_", "prte", "orte"];

impl Launch {
    pub(crate) fn current() -> Option<Self> {
        Self::from(|name| std::env::var(name).ok())
    }

    fn from(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.parse().ok();
        LAUNCHERS.iter().find_map(|&(variable, size, families)| {
            Some(Self { variable, families, rank: number(variable)?, size: number(size) })
        })
    }

    /// Refuses a library that has not heard from the launcher, and so takes itself to be alone.
    pub(crate) fn check(&self, size: usize, library: impl std::fmt::Display) -> Result<()> {
        if self.rank < size && self.size.is_none_or(|launched| launched == size) {
            return Ok(());
        }
        let Self { variable, rank, .. } = self;
        let of = self.size.map(|size| format!(" of {size}")).unwrap_or_default();
        let message = format!(
            "by {variable} this process is rank {rank}{of}, but {library} sees a job of {size}"
        );
        Err(Error::new(ErrorKind::FailedPrecondition, message).with_help(
            "start it with that library's own mpirun, or put the launcher's library in \
             LD_LIBRARY_PATH",
        ))
    }
}

/// The installation of the launcher that started this process.
pub(crate) fn installation() -> Option<PathBuf> {
    let is_launcher = |program: &PathBuf| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        PROGRAMS.iter().any(|start| name.starts_with(start))
    };
    prefix(&crate::os::ancestors().find(is_launcher)?)
}

/// The installation of the `mpirun` that a shell would start.
pub(crate) fn installation_on_path() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let mut folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    prefix(&folders.find_map(|folder| folder.join("mpirun").canonicalize().ok())?)
}

fn prefix(program: &Path) -> Option<PathBuf> {
    Some(program.parent()?.parent()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(variables: &[(&str, &str)]) -> Option<Launch> {
        Launch::from(|name| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned()))
    }

    #[test]
    fn a_trace_finds_the_rank_where_a_job_does() {
        assert_eq!(LAUNCHERS.map(|launcher| launcher.0), se_core::trace::RANK_VARIABLES);
    }

    #[test]
    fn a_schedulers_job_alone_is_no_launch() {
        assert_eq!(launch(&[("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "4")]), None);
        assert_eq!(launch(&[("PMI_RANK", "first")]), None);
    }

    #[test]
    fn the_innermost_launcher_decides() {
        let found = launch(&[
            ("PMI_RANK", "0"),
            ("PMI_SIZE", "1"),
            ("PMIX_RANK", "2"),
            ("OMPI_COMM_WORLD_RANK", "2"),
            ("OMPI_COMM_WORLD_SIZE", "3"),
        ]);
        let found = found.unwrap();
        assert_eq!((found.families, found.rank, found.size), (&[Family::OpenMpi][..], 2, Some(3)));
    }

    #[test]
    fn a_library_that_is_alone_is_refused_even_if_the_size_is_not_told() {
        let found = launch(&[("PMIX_RANK", "1")]).unwrap();
        assert!(found.check(2, "MPI").is_ok());
        assert_eq!(
            found.check(1, "MPI").unwrap_err().message(),
            "by PMIX_RANK this process is rank 1, but MPI sees a job of 1"
        );
    }
}
