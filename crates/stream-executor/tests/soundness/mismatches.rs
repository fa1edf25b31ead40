//! Giving one device what was made for another.

use stream_executor::blas::plugin::{BlasPlugin, registry};
use stream_executor::collective::{Collectives, Communicator, Reduction};
use stream_executor::plugin::{PluginInfo, PluginRegistry};
use stream_executor::prelude::*;

use crate::{host, refused};

#[test]
fn a_device_of_the_same_name_is_another_device() -> Result<()> {
    let (theirs, stream) = (host()?, host()?.stream()?);
    assert_eq!(theirs.id().to_string(), stream.executor().id().to_string());
    let (x, mut y) = (stream.alloc::<f32>(1)?, stream.alloc::<f32>(1)?);

    let kernel = theirs.load_kernel(&KernelSpec::rust("empty", |_: &Block<'_>| {}))?;
    refused(stream.launch_rust(&kernel, 1, &Args::new()), "was loaded on");
    refused(stream.submit(&theirs.record(|_| Ok(()))?, &Args::new()), "was recorded for");
    let plan = GemmPlan::new(&theirs, &Gemm::new(1, 1, 1))?;
    refused(plan.run(&stream, &x, &x, &mut y), "was made for");
    let executable = ProgramBuilder::new().build()?.initialize(&theirs)?;
    refused(executable.run(&stream, &Args::new()), "was initialized for");
    let communicator = Communicator::local([&theirs])?.remove(0);
    refused(stream.all_reduce(&communicator, Reduction::Sum, &x, &mut y), "is that of rank 0");
    refused(Communicator::local([&theirs, stream.executor()]), "another platform");
    Ok(())
}

#[test]
fn a_chain_makes_its_plugins_for_its_own_device_only() -> Result<()> {
    let (ours, theirs) = (host()?, host()?);
    let chain = registry().chain(&ours)?;
    refused(chain.get(&theirs, "cpu").map(drop), "the chain is that of");
    refused(chain.dispatch(&theirs, |_, _| Ok(())), "the chain is that of");
    chain.get(&ours, "cpu").map(drop)
}

#[test]
fn a_factory_cannot_pass_off_another_devices_plugin() -> Result<()> {
    static OWN: PluginRegistry<dyn BlasPlugin> = PluginRegistry::new("own");
    let (ours, theirs) = (host()?, host()?);
    let plugin = registry().chain(&theirs)?.get(&theirs, "cpu")?;
    OWN.register(PluginInfo::new("borrowed"), move |_| Ok(plugin.clone()));
    refused(OWN.chain(&ours)?.get(&ours, "borrowed").map(drop), "was made for");
    OWN.chain(&theirs)?.get(&theirs, "borrowed").map(drop)
}

#[test]
fn a_factory_may_share_one_plugin_of_its_own_among_devices() -> Result<()> {
    static OWN: PluginRegistry<str> = PluginRegistry::new("shared");
    let plugin = std::sync::Arc::<str>::from("any device");
    OWN.register(PluginInfo::new("one"), move |_| Ok(plugin.clone()));
    for executor in [host()?, host()?] {
        assert_eq!(&*OWN.chain(&executor)?.get(&executor, "one")?, "any device");
    }
    Ok(())
}
