//! Jobs on simulated GPUs, where MPI hands NCCL and RCCL their id.

use se_collective::{Collective, CommunicatorOptions, Reduction};
use se_core::{DType, ErrorKind, Platform, Result};
use se_mpi::World;
use se_mpi::testing::launchers;
use se_sim::{Control, Simulation};

use crate::exercise::{check, group, operations};
use crate::support::*;

fn uses_the_best_plugin(world: &World, platform: &Platform, vendor: &str) -> Result<()> {
    let (own, first) = (platform.executor(world.local_rank())?, platform.executor(0)?);
    let any = CommunicatorOptions::new();
    let only = |name| any.clone().with_plugin(name);
    for (device, options, plugin) in
        [(&own, &any, vendor), (&own, &only("mpi"), "mpi"), (&first, &any, "mpi")]
    {
        let (stream, communicator) = (device.stream()?, world.communicator(device, options)?);
        assert_eq!(communicator.plugin(), plugin);
        operations(&stream, &communicator, 5)?;
        check(&stream, &communicator, Collective::AllReduce(Reduction::Sum), DType::I16, 5)?;
        group(&stream, &communicator)?;
    }
    let error = world.communicator(&first, &only(vendor)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    assert!(error.message().contains("rank 1 shares its device"), "{error}");
    Ok(())
}

#[test]
fn the_vendors_library_moves_the_data_if_each_rank_has_a_gpu_of_its_own() {
    let is_rank = as_rank(|| {
        let (world, sim) = (World::join()?.unwrap(), Control::connect().unwrap());
        uses_the_best_plugin(&world, &se_cuda::platform(), "nccl")?;
        uses_the_best_plugin(&world, &se_rocm::platform(), "rccl")?;
        assert!(sim.calls().get("ncclAllReduce") > 0);
        assert_eq!(sim.violations(), [""; 0]);
        Ok(())
    });
    if let Some(launcher) = (!is_rank).then(launchers).unwrap_or_default().first() {
        let (mut command, simulated) = (command(launcher, 2), Simulation::new().command("true"));
        let simulated = simulated.unwrap();
        command.envs(simulated.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run(command).assert_passed(2);
    }
}
