//! Trying a device, its compiler and its plugins.

use std::time::Duration;

use serde_json::{Map, Value, json};
use stream_executor::plugin::PluginRegistry;
use stream_executor::{
    Error, ErrorKind, Executor, Platform, Result, blas, collective, dnn, fft, rng,
};

use super::reason;

const ROUND_TRIP_WORDS: u32 = 256;
/// A device that takes longer over the round trip has hung.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Device {
    selector: String,
    name: Option<String>,
    /// What it offers, or why it does not work.
    tools: Result<Tools>,
}

struct Tools {
    compiler: Result<String>,
    plugins: Vec<Plugin>,
}

struct Plugin {
    library: &'static str,
    name: &'static str,
    problem: Option<Error>,
}

impl Device {
    pub(super) fn examine(platform: &Platform, ordinal: usize) -> Self {
        let tools = platform.executor(ordinal).and_then(|executor| {
            round_trip(&executor)?;
            let mut plugins = make_plugins(&executor, blas::plugin::registry())?;
            plugins.extend(make_plugins(&executor, blas::plugin::solver_registry())?);
            plugins.extend(make_plugins(&executor, fft::plugin::registry())?);
            plugins.extend(make_plugins(&executor, rng::plugin::registry())?);
            plugins.extend(make_plugins(&executor, dnn::plugin::registry())?);
            plugins.extend(make_plugins(&executor, collective::plugin::registry())?);
            Ok(Tools { compiler: executor.compiler(), plugins })
        });
        let name = platform.describe(ordinal).ok().map(|device| device.name.clone());
        Self { selector: format!("{}:{ordinal}", platform.name()), name, tools }
    }

    pub(super) fn works(&self) -> bool {
        self.tools.is_ok()
    }

    pub(super) fn json(&self) -> Value {
        let mut object = json!({ "device": self.selector, "works": self.works() });
        if let Some(name) = &self.name {
            object["name"] = name.as_str().into();
        }
        match &self.tools {
            Ok(Tools { compiler, plugins }) => {
                object["compiler"] = match compiler {
                    Ok(name) => json!({ "name": name }),
                    Err(error) => json!({ "error": reason(error) }),
                };
                object["plugins"] = plugins.iter().map(Plugin::json).collect();
            }
            Err(error) => object["error"] = error.to_string().into(),
        }
        object
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let name = self.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        let Tools { compiler, plugins } = match &self.tools {
            Ok(tools) => tools,
            Err(error) => return vec![format!("{}{name} fails: {error}", self.selector)],
        };
        let mut lines = vec![format!("{}{name} works", self.selector)];
        let compiler = compiler.as_ref().map_err(reason);
        lines.push(match &compiler {
            Ok(name) => format!("  compiler: {name}"),
            Err(why) => format!("  no compiler: {why}"),
        });
        for group in plugins.chunk_by(|a, b| a.library == b.library) {
            let library = group[0].library;
            let usable = group.iter().filter(|plugin| plugin.problem.is_none());
            let usable = usable.map(|plugin| plugin.name).collect::<Vec<_>>().join(", ");
            let usable = if usable.is_empty() { "none" } else { &usable };
            lines.push(format!("  {library} plugins: {usable}"));
            for Plugin { name, problem, .. } in group {
                let Some(why) = problem.as_ref().map(reason) else { continue };
                let is_told = compiler.as_ref().is_err_and(|told| why.contains(told));
                let why = if is_told { "it needs the compiler" } else { &why };
                lines.push(format!("    not {name}: {why}"));
            }
        }
        lines
    }
}

impl Plugin {
    fn json(&self) -> Map<String, Value> {
        let names = [("library", self.library.to_owned()), ("name", self.name.to_owned())];
        let problem = self.problem.as_ref().map(|error| ("error", reason(error)));
        names.into_iter().chain(problem).map(|(key, text)| (key.into(), text.into())).collect()
    }
}

/// An upload, a copy on the device and a download, which need only the driver.
fn round_trip(executor: &Executor) -> Result<()> {
    let stream = executor.stream()?;
    let sent: Vec<u32> = (1..=ROUND_TRIP_WORDS).collect();
    let mut copy = stream.alloc::<u32>(sent.len())?;
    stream.copy(&stream.upload(&sent)?, &mut copy)?;
    stream.wait_timeout(PATIENCE)?;
    let changed = || Error::new(ErrorKind::DeviceFault, "data sent to it came back changed");
    (stream.download(&copy)? == sent).then_some(()).ok_or_else(changed)
}

/// Makes each plugin of a library, which starts a vendor's library or compiles kernels.
fn make_plugins<P: ?Sized + Send + Sync + 'static>(
    executor: &Executor,
    registry: &'static PluginRegistry<P>,
) -> Result<Vec<Plugin>> {
    let (chain, library) = (registry.chain(executor)?, registry.library());
    let make = |name| Plugin { library, name, problem: chain.get(executor, name).err() };
    Ok(chain.plugins().map(|info| make(info.name)).collect())
}
