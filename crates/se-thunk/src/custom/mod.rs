//! The targets of [custom calls](CustomCall), by name and platform.
//!
//! ```
//! use se_thunk::custom::CustomTarget;
//!
//! let sort = CustomTarget::new(|call| {
//!     let mut numbers = call.read::<i32>(0)?;
//!     numbers.sort_unstable();
//!     call.write(0, &numbers)
//! });
//! sort.register("sort_i32", None)?;
//! # Ok::<(), se_core::Error>(())
//! ```

mod args;
mod foreign;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

pub use args::CustomArgs;
pub use foreign::{CustomCallStatus, ForeignTarget};
use se_core::command_buffer::HostStep;
use se_core::{Error, ErrorKind, Result};

use crate::kinds::CustomCall;
use crate::{Setup, lock};

type Closure = dyn Fn(&CustomArgs<'_>) -> Result<()> + Send + Sync;
/// By name, and by platform unless it is for all.
type Targets = BTreeMap<(String, Option<String>), CustomTarget>;

/// Code that a [`CustomCall`] runs. It clones cheaply.
#[derive(Clone)]
pub struct CustomTarget(Code);

#[derive(Clone)]
enum Code {
    Rust(Arc<Closure>),
    C(ForeignTarget),
}

/// A call whose target has been found, and is trusted if it must be.
pub(crate) struct Bound {
    call: CustomCall,
    code: Code,
}

fn targets() -> MutexGuard<'static, Targets> {
    static TARGETS: Mutex<Targets> = Mutex::new(BTreeMap::new());
    lock(&TARGETS)
}

impl CustomTarget {
    /// A closure, which runs when the work before it has ended, and may block.
    pub fn new(target: impl Fn(&CustomArgs<'_>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Code::Rust(Arc::new(target)))
    }

    /// A function in XLA's form. Only a program that is
    /// [vouched for](crate::Program::initialize_unchecked) can call it.
    pub fn foreign(target: ForeignTarget) -> Self {
        Self(Code::C(target))
    }

    /// Gives it a name in this process: on one platform, such as `cuda`, or on each that has no
    /// target of its own by that name. It fails if the name is taken there.
    pub fn register(&self, name: &str, platform: Option<&str>) -> Result<()> {
        let (mut targets, key) = (targets(), (name.to_owned(), platform.map(str::to_owned)));
        if targets.contains_key(&key) {
            let platform = platform.unwrap_or("every platform");
            let message = format!("a target {name:?} is already registered for {platform}");
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        targets.insert(key, self.clone());
        Ok(())
    }

    /// Takes back a registration, and returns its target. Programs that were initialized with that
    /// keep it.
    pub fn unregister(name: &str, platform: Option<&str>) -> Option<Self> {
        targets().remove(&(name.to_owned(), platform.map(str::to_owned)))
    }

    pub(crate) fn bind(call: &CustomCall, setup: &Setup<'_>) -> Result<Bound> {
        let (name, platform, targets) = (&call.target, setup.executor().id().platform(), targets());
        let find = |platform| targets.get(&(name.clone(), platform));
        let Some(Self(code)) = find(Some(platform.to_owned())).or_else(|| find(None)) else {
            let message = format!("no target {name:?} is registered for {platform}");
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_help("register one with `CustomTarget::register`"));
        };
        if let Code::C(_) = code {
            setup.require_trust(&format!("the C target {name:?}"))?;
        }
        Ok(Bound { call: call.clone(), code: code.clone() })
    }
}

impl Bound {
    /// The step's arguments are the call's operands, and then its results.
    pub(crate) fn run(&self, step: &HostStep<'_>) -> Result<()> {
        match &self.code {
            Code::Rust(target) => target(&CustomArgs { call: &self.call, step }),
            // SAFETY: `bind` required trust.
            Code::C(target) => unsafe { foreign::call(*target, &self.call, step) },
        }
    }
}

impl fmt::Debug for CustomTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let language = if matches!(self.0, Code::C(_)) { "C" } else { "Rust" };
        write!(f, "CustomTarget(in {language})")
    }
}
