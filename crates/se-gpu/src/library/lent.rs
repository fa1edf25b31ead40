//! The libraries' handles that foreign code may use.

use std::collections::BTreeMap;
use std::sync::Mutex;

use se_core::{Error, ErrorKind, Result, Stream};

use super::handle::Attached;
use super::{Handle, Resource};
use crate::driver::{PlatformCalls, StreamHandle};
use crate::{Device, lock};

type Lender = fn(&Stream) -> Result<usize>;

/// By platform and plugin.
static LENDERS: Mutex<BTreeMap<(&str, &str), Lender>> = Mutex::new(BTreeMap::new());

/// A [`Handle`] that is the vendor's own, and so of use to other code.
pub trait Lendable: Handle {
    /// The vendor's handle.
    fn raw(&self) -> usize;
}

/// Lets [scopes](se_core::foreign::Scope::library_handle) ask for `H` by its plugin's name.
pub fn offer<H: Lendable>() {
    let platform = <H::Driver as PlatformCalls>::NAME;
    lock(&LENDERS).insert((platform, H::PLUGIN), handle_of::<H>);
}

pub(crate) fn lend(platform: &str, stream: &Stream, plugin: &str) -> Result<usize> {
    let lenders = lock(&LENDERS).clone();
    let own = || lenders.iter().filter(|(key, _)| key.0 == platform);
    if let Some((_, lender)) = own().find(|(key, _)| key.1 == plugin) {
        return lender(stream);
    }
    let names: Vec<_> = own().map(|(key, _)| key.1).collect();
    let message = format!("no plugin {plugin:?} has a handle to lend: this build has {names:?}");
    Err(Error::new(ErrorKind::NotFound, message))
}

fn handle_of<H: Lendable>(stream: &Stream) -> Result<usize> {
    Attached::<Lent<H>>::prepare(stream)?;
    let device = Device::<H::Driver>::of(stream.executor())?.shared();
    let attached = Attached::<Lent<H>>::of(device, StreamHandle(stream.raw_handle()))?;
    Ok(lock(&attached.handle).0.raw())
}

/// A second handle for a stream. The plugin's own points at workspaces that have gone back to the
/// pool, and relies on its modes.
struct Lent<H>(H);

impl<H: Handle> Resource for Lent<H> {
    unsafe fn destroy(&mut self) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { self.0.destroy() }
    }
}

// SAFETY: it is an `H`.
unsafe impl<H: Handle> Handle for Lent<H> {
    type Driver = H::Driver;

    const PLUGIN: &'static str = H::PLUGIN;

    fn create(driver: &Self::Driver) -> Result<Self> {
        H::create(driver).map(Self)
    }

    unsafe fn configure(&mut self, stream: StreamHandle) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { self.0.configure(stream) }
    }
}
