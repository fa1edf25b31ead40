//! Steers and questions the simulator that this process has loaded.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Display;
use std::io;
use std::os::unix::ffi::OsStringExt;

use crate::ledger::is_named;
use crate::{library, settings};

type Set = unsafe extern "C" fn(*const c_char, *const c_char) -> *const c_char;
type Get = unsafe extern "C" fn(*const c_char) -> *const c_char;

/// The simulator's controls, for both vendors at once.
///
/// A function may be named with or without its version suffix. Methods panic on a name or a value
/// that means nothing, so that a misspelled test cannot pass.
#[derive(Clone, Copy, Debug)]
pub struct Control {
    set: Set,
    get: Get,
}

/// Numbers by name, without the zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts(BTreeMap<String, u64>);

const RESOURCES: &[&str] = &[
    "contexts",
    "streams",
    "events",
    "modules",
    "allocations",
    "bytes",
    "blas_handles",
    "library_handles",
    "descriptors",
    "graphs",
    "executable_graphs",
    "programs",
    "abandoned",
];

impl Counts {
    /// The number for a function or a kind of resource.
    #[track_caller]
    pub fn get(&self, name: &str) -> u64 {
        assert!(
            RESOURCES.contains(&name) || library::is_function(name),
            "nothing is called {name}"
        );
        self.iter().filter(|(known, _)| is_named(known, name)).map(|(_, count)| count).sum()
    }

    /// The sum of all.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Whether all are zero.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name and its number.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, &count)| (name.as_str(), count))
    }
}

impl Control {
    /// Connects to the simulator, in a process that a [`Simulation`](crate::Simulation) started.
    pub fn connect() -> io::Result<Self> {
        let path = settings::file("library")
            .ok_or_else(|| io::Error::other("this process does not run on the simulator"))?;
        let path = CString::new(path.into_os_string().into_vec())?;
        // SAFETY: the file is this crate's shared library, whose two functions have these types.
        // It is never closed.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            let find = |name: &CStr| {
                if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
            };
            let set = std::mem::transmute::<*mut c_void, Option<Set>>(find(c"se_sim_set"));
            let get = std::mem::transmute::<*mut c_void, Option<Get>>(find(c"se_sim_get"));
            let control = set.zip(get).map(|(set, get)| Self { set, get });
            control.ok_or_else(|| io::Error::other(format!("{path:?} is not the simulator")))
        }
    }

    /// Changes a setting. Those that describe devices are read when a driver starts, and those that
    /// describe files cannot be changed here.
    #[track_caller]
    pub fn set(&self, name: &str, value: impl Display) {
        let [name, value] =
            [name.to_owned(), value.to_string()].map(|text| CString::new(text).expect("no NUL"));
        // SAFETY: both are C strings, and so is an answer.
        let problem = unsafe { crate::ffi::text((self.set)(name.as_ptr(), value.as_ptr())) };
        if let Ok(problem) = problem {
            panic!("{problem}");
        }
    }

    fn read(&self, name: &CStr) -> String {
        // SAFETY: the name is a C string, and so is the answer.
        unsafe { crate::ffi::text((self.get)(name.as_ptr())) }
            .expect("the simulator is of this version")
    }

    fn counts(&self, name: &CStr) -> Counts {
        let parse = |line: &str| {
            line.split_once(' ')
                .and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)))
        };
        Counts(self.read(name).lines().filter_map(parse).filter(|&(_, count)| count > 0).collect())
    }

    /// The calls made since the start or the last [`reset_calls`](Self::reset_calls), except those
    /// that only name an error or read HIP's last one.
    pub fn calls(&self) -> Counts {
        self.counts(c"calls")
    }

    /// Begins counting calls anew.
    pub fn reset_calls(&self) {
        self.set("calls", 0);
    }

    /// How many calls have had to wait for a device.
    pub fn waits(&self) -> u64 {
        self.read(c"waits").parse().expect("a number")
    }

    /// The `contexts`, `streams`, `events`, `modules`, `allocations` (with their `bytes`),
    /// `blas_handles`, other `library_handles`, `descriptors`, `graphs`, `executable_graphs` and
    /// `programs` that exist, and how many were `abandoned` in a context that had not faulted.
    pub fn live(&self) -> Counts {
        self.counts(c"live")
    }

    /// Takes the violations recorded so far: what a real driver leaves undefined.
    pub fn violations(&self) -> Vec<String> {
        self.read(c"violations").lines().map(String::from).collect()
    }

    /// The latest call that failed, and why.
    pub fn last_refusal(&self) -> String {
        self.read(c"last_refusal")
    }

    /// Fails the `nth` call of `function` from now, counting from 1, with its library's status for
    /// an unknown error. The function `*` is any. A call that releases something does so first.
    #[track_caller]
    pub fn fail(&self, function: &str, nth: u32) {
        self.set("fail", format!("{function}:{nth}"));
    }

    /// Fails the `nth` call of any function from now.
    #[track_caller]
    pub fn fail_nth(&self, nth: u32) {
        self.fail("*", nth);
    }

    /// Fails every call of `function` from now with the vendor's `status`.
    #[track_caller]
    pub fn fail_always(&self, function: &str, status: u32) {
        self.set("fail", format!("{function}={status}"));
    }

    /// Ends the planned failure, and returns the function that it hit, if any.
    pub fn stop_failing(&self) -> Option<String> {
        let failed = self.read(c"failed_call");
        self.set("fail", "");
        Some(failed).filter(|name| !name.is_empty())
    }

    /// Makes the next kernel to run whose symbol contains `name` fault; `*` is any. Given the
    /// name of a collective, such as `ncclSend`, the next to run gets an error and never ends.
    pub fn fault(&self, name: &str) {
        self.set("fault", name);
    }

    /// Stops all queued work from running, or lets it go on.
    pub fn hold(&self, is_held: bool) {
        self.set("hold", u8::from(is_held));
    }

    /// Makes the drivers act as they do once the process has begun to exit.
    pub fn shut_down(&self) {
        self.set("shut_down", 1);
    }
}
