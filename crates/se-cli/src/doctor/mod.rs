//! `se doctor`: what works on this machine, and what to install or change for the rest.

mod device;
mod library;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stream_executor::loader::Report;
use stream_executor::{Error, Platform, Selected, Selection, Selector};

use crate::{devices, output};
use device::Device;

/// What was learned about one platform.
struct Findings {
    name: String,
    libraries: Vec<&'static Report>,
    devices: Result<Vec<Device>, Error>,
}

impl Findings {
    fn of(platform: &Platform, count: Result<usize, Error>) -> Self {
        let examine = |count| (0..count).map(|ordinal| Device::examine(platform, ordinal));
        Self {
            name: platform.name().to_owned(),
            libraries: stream_executor::libraries(platform.name()),
            devices: count.map(|count| examine(count).collect()),
        }
    }

    fn working(&self) -> usize {
        self.devices.iter().flatten().filter(|device| device.works()).count()
    }

    fn json(&self) -> Value {
        let mut object = json!({
            "name": self.name,
            "libraries": Value::from_iter(self.libraries.iter().copied().map(library::json)),
            "devices": Value::from_iter(self.devices.iter().flatten().map(Device::json)),
        });
        if let Err(error) = &self.devices {
            object["error"] = reason(error).into();
        }
        object
    }

    fn text(&self) -> String {
        let lacks_driver = self.libraries.first().is_some_and(|driver| driver.found().is_none());
        let verdict = match &self.devices {
            Ok(devices) => format!("{} of {} device(s) working", self.working(), devices.len()),
            // The driver's own lines tell the rest.
            Err(_) if lacks_driver => "no usable driver".to_owned(),
            Err(error) => reason(error),
        };
        let libraries = self.libraries.iter().copied().flat_map(library::lines);
        let devices = self.devices.iter().flatten().flat_map(Device::lines);
        section(format!("{}: {verdict}", self.name), libraries.chain(devices))
    }
}

fn section(heading: String, lines: impl Iterator<Item = String>) -> String {
    lines.fold(heading, |text, line| format!("{text}\n  {line}"))
}

/// An error without the name of the call that met it, which the user never made.
fn reason(error: &Error) -> String {
    let text = error.to_string();
    let call = error.operation().zip(error.device()).map(|(call, on)| format!("{call} on {on}: "));
    call.and_then(|call| text.strip_prefix(&call)).unwrap_or(&text).to_owned()
}

/// The value of `SE_DEVICE`, if that is what `auto` follows.
fn chosen_by_variable() -> Option<String> {
    let value = std::env::var_os("SE_DEVICE")?.to_string_lossy().into_owned();
    (!value.trim().is_empty() && value.parse().ok() != Some(Selector::Auto)).then_some(value)
}

fn auto_json(auto: &Result<Selected, Error>) -> Value {
    let mut object = match auto {
        Ok(Selected { executor, passed_over, .. }) => {
            let passed = passed_over.iter();
            let passed = passed.map(|p| json!({ "device": p.device, "reason": reason(&p.reason) }));
            json!({ "device": executor.id().to_string(), "passed_over": Value::from_iter(passed) })
        }
        Err(error) => json!({ "error": reason(error) }),
    };
    if let Some(value) = chosen_by_variable() {
        object["variable"] = value.into();
    }
    object
}

fn auto_text(auto: &Result<Selected, Error>) -> String {
    match auto {
        Ok(Selected { executor, passed_over, .. }) => {
            let why = chosen_by_variable().map(|value| format!(", as SE_DEVICE is {value:?}"));
            let passed = passed_over.iter();
            let passed = passed.map(|p| format!("not {}: {}", p.device, reason(&p.reason)));
            section(format!("auto picks {}{}", executor.id(), why.unwrap_or_default()), passed)
        }
        Err(error) => format!("auto picks nothing: {}", reason(error)),
    }
}

pub(crate) fn run(json: bool) -> Result<()> {
    // Every driver starts before any other library loads, as under `auto`. One vendor's compiler
    // could otherwise bring in a libstdc++ that is too old for the other's driver.
    let platforms = stream_executor::platforms();
    let counts: Vec<_> = platforms.iter().map(devices::count).collect();
    let mut all = Vec::new();
    for (platform, count) in platforms.iter().zip(counts) {
        let findings = Findings::of(platform, count);
        if !json {
            output::line(format_args!("{}\n", findings.text()))?;
        }
        all.push(findings);
    }
    let auto = Selection::new(Selector::Auto).open();
    let mpi = stream_executor::mpi::library();
    if json {
        let platforms = Value::from_iter(all.iter().map(Findings::json));
        output::line(
            json!({ "platforms": platforms, "mpi": library::json(mpi), "auto": auto_json(&auto) }),
        )?;
    } else {
        let heading = "mpi: only for programs that span processes".to_owned();
        output::line(format_args!("{}\n", section(heading, library::lines(mpi).into_iter())))?;
        output::line(auto_text(&auto))?;
    }
    ensure!(all.iter().any(|found| found.working() > 0), "no device works; the output says why");
    Ok(())
}
