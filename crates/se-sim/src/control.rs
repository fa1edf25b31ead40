//! The simulator's own C functions. They deal in text, so any language can call them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ptr;

use crate::compiler::program;
use crate::engine::library::objects;
use crate::engine::{AMD, NVIDIA};
use crate::ffi::text;
use crate::ledger::ledger;
use crate::library::LIBRARIES;
use crate::settings::{self, settings};

thread_local! {
    static ANSWER: RefCell<CString> = RefCell::default();
}

/// Lends `text` to C until this thread's next answer.
pub(crate) fn answer(text: Option<String>) -> *const c_char {
    let Some(text) = text else { return ptr::null() };
    ANSWER.set(CString::new(text.replace('\0', " ")).unwrap_or_default());
    ANSWER.with_borrow(|answer| answer.as_ptr())
}

/// The address of a vendor's function, or null. The libraries with the vendors' names ask for it.
///
/// # Safety
/// Both must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn se_sim_symbol(stem: *const c_char, name: *const c_char) -> *const () {
    // SAFETY: the caller vouches for both. Nothing here allocates, since the linker may be calling.
    let [stem, name] = [stem, name].map(|it| unsafe { std::ffi::CStr::from_ptr(it) }.to_bytes());
    let libraries = LIBRARIES.iter().filter(|library| library.stem.as_bytes() == stem);
    let mut symbols = libraries.flat_map(|library| library.symbols(&[]));
    symbols
        .find(|(symbol, _)| symbol.as_bytes() == name)
        .map_or(ptr::null(), |(_, address)| address)
}

/// Changes a setting, and returns null or what is wrong.
///
/// # Safety
/// Both must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn se_sim_set(name: *const c_char, value: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for both.
    let [name, value] = [name, value].map(|string| unsafe { text(string) }.unwrap_or_default());
    answer(set(&name, &value).err())
}

/// Reads a record, or returns null if there is none of that name.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn se_sim_get(name: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for it.
    answer(get(&unsafe { text(name) }.unwrap_or_default()))
}

fn set(name: &str, value: &str) -> Result<(), String> {
    let drivers = [&NVIDIA, &AMD];
    match name {
        "hold" => drivers.iter().for_each(|driver| driver.lock().hold(value == "1")),
        "shut_down" => drivers.iter().for_each(|driver| driver.shut_down()),
        "calls" => ledger().calls.clear(),
        _ => settings().set(name, value)?,
    }
    match name {
        "idle" => settings::set_idle(value),
        "fail" => {
            let mut ledger = ledger();
            (ledger.failure, ledger.failed_call) = (value.parse().ok(), "");
        }
        "seed" | "lag_ms" => {
            let settings = settings().clone();
            drivers.iter().for_each(|driver| driver.lock().reschedule(&settings));
        }
        _ => {}
    }
    Ok(())
}

fn get(name: &str) -> Option<String> {
    let table = |counts: &BTreeMap<&str, u64>| {
        counts.iter().map(|(name, count)| format!("{name} {count}\n")).collect()
    };
    Some(match name {
        "calls" => table(&ledger().calls),
        "live" => {
            let mut live = BTreeMap::from([
                ("programs", program::count() as u64),
                ("descriptors", objects::count() as u64),
            ]);
            for (kind, count) in
                [&NVIDIA, &AMD].into_iter().flat_map(|driver| driver.lock().census())
            {
                *live.entry(kind).or_default() += count as u64;
            }
            table(&live)
        }
        "waits" => ledger().waits.to_string(),
        "violations" => {
            ledger().violations.drain(..).map(|text| text.replace('\n', " ") + "\n").collect()
        }
        "last_refusal" => ledger().last_refusal.clone(),
        "failed_call" => ledger().failed_call.to_owned(),
        _ => return None,
    })
}
