//! Finding the launcher's library, and initializing it.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use se_core::ErrorKind;
use se_mpi::World;
use se_mpi::testing::launchers;

use crate::exercise::operations;
use crate::support::*;

fn installation(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SE_VENDOR_DIR").unwrap()).join(name)
}

/// Initializes MPI as a program would, and gives its `MPI_Finalize`.
fn initialize(level: c_int) -> unsafe extern "C" fn() -> c_int {
    type Init = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, *mut c_int) -> c_int;
    // SAFETY: both have these signatures in every MPI, and the library is never closed.
    unsafe {
        let library = libloading::Library::new(se_mpi::library().found().unwrap().path()).unwrap();
        let (init, none) = (library.get::<Init>(b"MPI_Init_thread").unwrap(), std::ptr::null_mut());
        assert_eq!(init(none, none, level, &mut 0), 0);
        *library.get(b"MPI_Finalize").unwrap()
    }
}

#[test]
fn without_a_launcher_there_is_no_world_and_nothing_is_loaded() {
    assert!(World::join().unwrap().is_none());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.contains("libc") && !maps.contains("libmpi"));
}

#[test]
fn the_launchers_library_is_used_though_another_is_named_and_the_program_initializes_it() {
    let is_rank = as_rank(|| {
        let finalize = initialize(3);
        let world = World::join()?.unwrap();
        let (stream, communicator) = connect(&world)?;
        assert_eq!(communicator.size(), 2);
        operations(&stream, &communicator, 5)?;
        // SAFETY: this thread initialized it, and the stream is idle.
        assert_eq!(unsafe { finalize() }, 0);
        assert_eq!(connect(&world).unwrap_err().message(), "MPI has been finalized");
        Ok(())
    });
    for launcher in if is_rank { Vec::new() } else { launchers() } {
        let other = installation(if launcher.name() == "mpich" { "openmpi" } else { "mpich" });
        let mut command = command(&launcher, 2);
        command.env("MPI_HOME", &other).env("LD_LIBRARY_PATH", other.join("lib"));
        run(command).assert_passed(2);
    }
}

#[test]
fn a_program_that_initialized_mpi_for_one_thread_is_told_so() {
    let is_rank = as_rank(|| {
        let finalize = initialize(0);
        let error = World::join().unwrap_err();
        assert!(error.to_string().contains("MPI_THREAD_MULTIPLE"), "{error}");
        // SAFETY: this thread initialized it.
        assert_eq!(unsafe { finalize() }, 0);
        Ok(())
    });
    for launcher in if is_rank { Vec::new() } else { launchers() } {
        run(command(&launcher, 1)).assert_passed(1);
    }
}

#[test]
fn a_library_that_has_not_heard_from_the_launcher_is_refused() {
    let is_rank = as_rank(|| World::join().map(drop));
    if !is_rank && launchers().iter().any(|launcher| launcher.name() == "openmpi") {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env("OMPI_COMM_WORLD_RANK", "0").env("OMPI_COMM_WORLD_SIZE", "2");
        command.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "self");
        command.env("OMPI_MCA_coll", "^ucc,hcoll").env("OMPI_MCA_osc", "sm");
        command.env("MPI_HOME", installation("openmpi"));
        run(command).assert_failed("this process is rank 0 of 2, but MPI 5");
    }
}

#[test]
fn a_process_that_never_joins_ends_the_job() {
    let is_rank = as_rank(|| {
        let variables = ["PMI_RANK", "OMPI_COMM_WORLD_RANK"].map(std::env::var);
        if variables.contains(&Ok("1".into())) {
            stay_away();
        }
        let error = World::join_with_timeout(Duration::from_secs(1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        println!("{error}");
        Ok(())
    });
    for launcher in if is_rank { Vec::new() } else { launchers() } {
        run(command(&launcher, 2)).assert_failed("has not joined it within 1s");
    }
}
