//! Whether a plugin such as NCCL's can connect all ranks, and handing it its id.

use std::collections::HashSet;

use se_collective::CommunicatorOptions;
use se_collective::plugin::{Link, registry};
use se_core::{Error, ErrorKind, Executor, Result};

use crate::NAME;
use crate::channel::{Channel, Check};
use crate::post::word;

/// The link of the plugin that every rank has, with its name. None means that MPI must do the work.
/// All ranks come to the same answer.
pub(crate) fn connect(
    channel: &Channel,
    device: &Executor,
    options: &CommunicatorOptions,
    check: Check<'_>,
) -> Result<Option<(&'static str, Box<dyn Link>)>> {
    let is_wanted = |name: &str| options.plugin().is_none_or(|chosen| chosen == name);
    let chain = registry().chain(device)?;
    let is_sought = options.plugin().map_or(channel.size() > 1, |chosen| chosen != NAME);
    let offered = match channel.rank == 0 && is_sought {
        false => Err(Error::unsupported("none is asked for")),
        true => chain.dispatch(device, |name, plugin| match is_wanted(name) {
            true => plugin.unique_id(),
            false => Err(Error::unsupported("another was chosen")),
        }),
    };
    let offer = offered.as_ref().map(|(name, id)| [name.as_bytes(), b"\0", id].concat());
    let offers = gather_any(channel, &offer.unwrap_or_default(), check)?;
    let mut offer = offers[0].splitn(2, |&byte| byte == 0);
    let (name, id) = (offer.next().unwrap_or_default(), offer.next().unwrap_or_default());

    let own = chain.plugins().find(|it| it.name.as_bytes() == name && is_wanted(it.name));
    let own = own.and_then(|it| Some((it.name, chain.get(device, it.name).ok()?)));
    // A rank that can take part says where its device is.
    let place = own.as_ref().map(|_| match &device.description().pci_id {
        Some(address) => format!("{} {address}", channel.job.machine),
        None => format!("{} {}", channel.job.machine, device.id()),
    });
    let places = gather_any(channel, place.unwrap_or_default().as_bytes(), check)?;
    let mut seen = HashSet::new();
    let obstacle = places.iter().enumerate().find_map(|(rank, place)| match offered {
        Err(ref why) if channel.rank == 0 => Some(why.to_string()),
        _ if place.is_empty() => Some(format!("rank {rank} lacks the plugin")),
        _ => (!seen.insert(place)).then(|| format!("rank {rank} shares its device with another")),
    });
    match (own, obstacle, options.plugin()) {
        (Some((name, plugin)), None, _) => {
            let link = plugin.join(device, id, channel.rank, channel.size(), options);
            let help = "choose the plugin `mpi` to do without it";
            link.map(|link| Some((name, link))).map_err(|error| match error.help() {
                None => error.with_help(help),
                Some(_) => error,
            })
        }
        (_, Some(why), Some(chosen)) if is_sought => {
            let message = format!("{chosen:?} can't connect the ranks: {why}");
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        (_, why, _) => {
            // On a GPU this costs much of the speed.
            let is_gpu = device.description().pci_id.is_some();
            let is_news = is_sought && is_gpu && channel.rank == 0;
            let level = if is_news { log::Level::Warn } else { log::Level::Debug };
            log::log!(level, "MPI moves the data through the host: {}", why.unwrap_or_default());
            Ok(None)
        }
    }
}

/// The bytes of every rank, whose lengths may differ.
fn gather_any(channel: &Channel, own: &[u8], check: Check<'_>) -> Result<Vec<Vec<u8>>> {
    let lengths = channel.gather(&(own.len() as u64).to_le_bytes(), check)?;
    let lengths = (0..channel.size()).map(|rank| word(&lengths, rank) as usize);
    let (mut padded, longest) = (own.to_vec(), lengths.clone().max().unwrap_or(0).max(1));
    padded.resize(longest, 0);
    let all = channel.gather(&padded, check)?;
    Ok(all.chunks(longest).zip(lengths).map(|(bytes, len)| bytes[..len].to_vec()).collect())
}
