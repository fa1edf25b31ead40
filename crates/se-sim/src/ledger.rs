//! The record of calls and violations, and the failure that a test has planned.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::{env, process};

use crate::refusal::{Code, Outcome, Refusal};
use crate::{library, lock, settings};

/// A program that breaks a rule in a loop must not fill the memory or the disk.
const MAX_VIOLATIONS: usize = 1000;

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(|| {
    let open = |name| File::options().create(true).append(true).open(settings::file(name)?).ok();
    let failure = env::var(settings::variable("fail")).ok().and_then(|plan| plan.parse().ok());
    Mutex::new(Ledger { failure, log: open("log"), trace: open("trace"), ..Ledger::default() })
});

thread_local! {
    static CURRENT_CALL: Cell<&'static str> = const { Cell::new("") };
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) calls: BTreeMap<&'static str, u64>,
    /// Calls that had to wait for a device.
    pub(crate) waits: u64,
    pub(crate) violations: Vec<String>,
    pub(crate) last_refusal: String,
    pub(crate) failure: Option<Failure>,
    /// The call that the planned failure hit.
    pub(crate) failed_call: &'static str,
    log: Option<File>,
    trace: Option<File>,
}

/// A call to fail, written `NAME[:NTH][=STATUS]`. The name `*` matches any call, and without
/// `NTH` every match fails.
#[derive(Debug)]
pub(crate) struct Failure {
    name: String,
    countdown: Option<u64>,
    code: Code,
}

impl FromStr for Failure {
    type Err = &'static str;

    fn from_str(plan: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "NAME[:NTH][=STATUS], with NTH and STATUS above 0";
        let split = |text: &str, separator| match text.split_once(separator) {
            None => Ok((text.to_owned(), None)),
            Some((head, tail)) => match tail.parse::<u32>() {
                Ok(number @ 1..) => Ok((head.to_owned(), Some(number))),
                _ => Err(EXPECTED),
            },
        };
        let (rest, status) = split(plan, '=')?;
        let (name, nth) = split(&rest, ':')?;
        if name != "*" && !library::is_function(&name) {
            return Err("the name of a simulated function");
        }
        Ok(Self {
            name,
            countdown: nth.map(u64::from),
            code: status.map_or(Code::Unknown, Code::Raw),
        })
    }
}

/// Whether `symbol` is `name`, with or without its version suffix.
pub(crate) fn is_named(symbol: &str, name: &str) -> bool {
    symbol.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("_v"))
}

pub(crate) fn ledger() -> MutexGuard<'static, Ledger> {
    lock(&LEDGER)
}

/// The C function that this thread is in.
pub(crate) fn current_call() -> &'static str {
    CURRENT_CALL.get()
}

/// Records something whose effect on a real driver is undefined.
pub(crate) fn violation(text: String) {
    let mut ledger = ledger();
    if ledger.violations.len() < MAX_VIOLATIONS {
        append(&ledger.log, &text);
        ledger.violations.push(text);
    }
}

/// Counts the call `name` and runs it, unless it is the one to fail.
pub(crate) fn account(name: &'static str, body: impl FnOnce() -> Outcome) -> Result<(), Code> {
    CURRENT_CALL.set(name);
    let planned = ledger().enter(name);
    let outcome = match planned {
        None => body(),
        Some(code) => {
            // Nobody can recover from a release that did nothing, so the failure comes after it,
            // as when a real driver reports an earlier error there.
            let releases =
                ["Free", "estroy", "Abort", "Release", "Unload", "Unregister", "PopCurrent"];
            if releases.iter().any(|word| name.contains(word)) {
                drop(body());
            }
            Err(Refusal { code, reason: "it was made to fail".into(), is_undefined: false })
        }
    };
    let Err(refusal) = outcome else {
        append(&ledger().trace, name);
        return Ok(());
    };
    let text = format!("{name}: {}", refusal.reason);
    if refusal.is_undefined {
        violation(text.clone());
    }
    let mut ledger = ledger();
    append(&ledger.trace, &text);
    if refusal.code != Code::NotReady {
        ledger.last_refusal = text;
    }
    Err(refusal.code)
}

impl Ledger {
    fn enter(&mut self, name: &'static str) -> Option<Code> {
        *self.calls.entry(name).or_default() += 1;
        let failure = self.failure.as_mut().filter(|f| f.name == "*" || is_named(name, &f.name))?;
        let code = failure.code;
        match &mut failure.countdown {
            Some(1) => self.failure = None,
            Some(countdown) => {
                *countdown -= 1;
                return None;
            }
            None => {}
        }
        self.failed_call = name;
        Some(code)
    }
}

fn append(file: &Option<File>, text: &str) {
    if let Some(mut file) = file.as_ref() {
        // One write keeps the lines of several processes whole. A log is not worth failing a call.
        let _ = file.write_all(format!("[{}] {text}\n", process::id()).as_bytes());
    }
}
