//! What the ranks that were connected together share: their groups, and each group's links.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use se_core::plugin::PluginChain;
use se_core::{Error, ErrorKind, Executor, Result};

use crate::meeting::Hall;
use crate::plugin::{Call, CollectivePlugin, Link, registry};
use crate::{Communicator, CommunicatorOptions, lock};

pub(crate) struct World {
    pub(crate) hall: Hall,
    pub(crate) options: CommunicatorOptions,
    pub(crate) plugin: &'static str,
    reach: Reach,
}

enum Reach {
    Local(Local),
    /// The groups that were asked of each parent. Every process has the same keys, so they agree on
    /// when a split is new.
    Remote(Mutex<HashMap<Partition, Option<Arc<Group>>>>),
}

/// A parent's id, and the groups that it is split into.
type Partition = (u64, Vec<Vec<usize>>);

struct Local {
    devices: Vec<Executor>,
    chain: Arc<PluginChain<dyn CollectivePlugin>>,
    /// The plugins that would not connect these devices.
    declined: Vec<(&'static str, Error)>,
    groups: Mutex<HashMap<Vec<usize>, Arc<Group>>>,
}

pub(crate) struct Group {
    pub(crate) id: u64,
    /// Each rank's number in the world.
    pub(crate) replicas: Vec<usize>,
    /// By plugin, the links of the ranks that are in this process.
    links: Mutex<HashMap<&'static str, Vec<Arc<dyn Link>>>>,
}

/// One replica. All its handles and enqueued calls hold it, so it is dropped when the replica can
/// never come again.
pub(crate) struct Member {
    pub(crate) world: Arc<World>,
    pub(crate) replica: usize,
    pub(crate) device: Executor,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.world.hall.note_departure(self.replica);
    }
}

impl Group {
    fn new(replicas: Vec<usize>, links: Option<(&'static str, Vec<Box<dyn Link>>)>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let links = links.map(|(name, links)| (name, links.into_iter().map(Arc::from).collect()));
        let links = Mutex::new(links.into_iter().collect());
        Arc::new(Self { id: IDS.fetch_add(1, Ordering::Relaxed), replicas, links })
    }
}

/// Declines for a plugin that the options rule out.
pub(crate) fn check_chosen(options: &CommunicatorOptions, name: &str) -> Result<()> {
    match options.plugin() {
        Some(chosen) if chosen != name => Err(Error::unsupported(format!("{chosen:?} was chosen"))),
        _ => Ok(()),
    }
}

fn connect(
    plugin: &dyn CollectivePlugin,
    devices: &[Executor],
    options: &CommunicatorOptions,
) -> Result<Vec<Box<dyn Link>>> {
    let links = plugin.connect(devices, options)?;
    if links.len() != devices.len() {
        let message = format!("the plugin made {} links for {} ranks", links.len(), devices.len());
        return Err(Error::new(ErrorKind::Internal, message));
    }
    Ok(links)
}

impl World {
    /// `devices` is not empty.
    pub(crate) fn local(
        devices: &[Executor],
        options: &CommunicatorOptions,
    ) -> Result<(Arc<Self>, Arc<Group>)> {
        let first = &devices[0];
        if let Some(other) = devices.iter().find(|other| !other.id().shares_platform(first.id())) {
            let message = format!("{} is on another platform than {}", other.id(), first.id());
            return Err(Error::invalid(message).with_help("connect devices of one platform"));
        }
        let chain = registry().chain(first)?;
        options.plugin().map(|name| chain.get(first, name)).transpose()?;
        let mut declined = Vec::new();
        let (plugin, links) = chain.dispatch(first, |name, plugin| {
            check_chosen(options, name)?;
            connect(plugin, devices, options).inspect_err(|why| declined.push((name, why.clone())))
        })?;
        let all = Group::new((0..devices.len()).collect(), Some((plugin, links)));
        let groups = Mutex::new(HashMap::from([(all.replicas.clone(), all.clone())]));
        let reach = Reach::Local(Local { devices: devices.to_vec(), chain, declined, groups });
        let hall = Hall::local(devices);
        Ok((Arc::new(Self { hall, options: options.clone(), plugin, reach }), all))
    }

    pub(crate) fn remote(
        plugin: &'static str,
        link: Box<dyn Link>,
        size: usize,
        options: &CommunicatorOptions,
    ) -> (Arc<Self>, Arc<Group>) {
        let all = Group::new((0..size).collect(), Some((plugin, vec![link])));
        // No split has these groups, so the entry only lets a failure find the link.
        let splits = HashMap::from([((all.id, Vec::new()), Some(all.clone()))]);
        let (hall, reach) = (Hall::remote(size), Reach::Remote(Mutex::new(splits)));
        (Arc::new(Self { hall, options: options.clone(), plugin, reach }), all)
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.reach, Reach::Local(_))
    }

    /// The plugin and the algorithm that take a call.
    pub(crate) fn choose(
        &self,
        group: &Group,
        call: &Call,
    ) -> Result<(&'static str, &'static str)> {
        let Reach::Local(local) = &self.reach else {
            return Ok((self.plugin, self.link(group, self.plugin, 0)?.supports(call)?));
        };
        local.chain.dispatch(&local.devices[0], |name, plugin| {
            check_chosen(&self.options, name)?;
            match local.declined.iter().find(|declined| declined.0 == name) {
                Some((_, why)) => Err(why.clone()),
                None => plugin.supports(call),
            }
        })
    }

    /// The link of `rank`. The first rank that finds a local group unconnected connects it.
    pub(crate) fn link(
        &self,
        group: &Group,
        plugin: &'static str,
        rank: usize,
    ) -> Result<Arc<dyn Link>> {
        let mut links = lock(&group.links);
        let Reach::Local(local) = &self.reach else { return Ok(links[plugin][0].clone()) };
        if !links.contains_key(plugin) {
            let devices: Vec<_> =
                group.replicas.iter().map(|&i| local.devices[i].clone()).collect();
            let maker = local.chain.get(&local.devices[0], plugin)?;
            let made = connect(&*maker, &devices, &self.options)?;
            links.insert(plugin, made.into_iter().map(Arc::from).collect());
        }
        Ok(links[plugin][rank].clone())
    }

    /// Forgets a local group's links after a failure, so that its next call makes new ones.
    pub(crate) fn disconnect(&self, group: &Group, plugin: &str) {
        if self.is_local() {
            let _dropped_under_no_lock = lock(&group.links).remove(plugin);
        }
    }

    /// The group of `parent`'s rank, which has `place` in the checked `groups`.
    pub(crate) fn split(
        &self,
        parent: &Communicator,
        groups: &[Vec<usize>],
        place: Option<(usize, usize)>,
    ) -> Result<Option<Arc<Group>>> {
        let replicas: Option<Vec<_>> = place.map(|(number, _)| {
            groups[number].iter().map(|&rank| parent.group.replicas[rank]).collect()
        });
        let splits = match &self.reach {
            Reach::Remote(splits) => splits,
            Reach::Local(local) => {
                return Ok(replicas.map(|replicas| {
                    let mut groups = lock(&local.groups);
                    let new = |replicas: &Vec<usize>| Group::new(replicas.clone(), None);
                    groups.entry(replicas).or_insert_with_key(new).clone()
                }));
            }
        };
        let key = (parent.group.id, groups.to_vec());
        let cached = || lock(splits).get(&key).cloned();
        if let Some(group) = cached() {
            return Ok(group);
        }
        let _turn = self.hall.take_turn(parent.member.replica, parent.timeout())?;
        if let Some(group) = cached() {
            return Ok(group);
        }
        let link = self.link(&parent.group, self.plugin, 0)?.split(place, parent.timeout());
        let link = link.inspect_err(|error| {
            if error.kind() != ErrorKind::Unsupported {
                parent.abort(error);
            }
        })?;
        if link.is_some() != place.is_some() {
            return Err(Error::new(ErrorKind::Internal, "the plugin made the wrong group"));
        }
        let new = |(replicas, link)| Group::new(replicas, Some((self.plugin, vec![link])));
        let group = replicas.zip(link).map(new);
        lock(splits).insert(key, group.clone());
        Ok(group)
    }

    /// Ends `run` because `replica` has failed with `why`.
    pub(crate) fn blame(&self, replica: usize, run: u64, why: &Error) {
        self.fail(run, self.hall.failure_of(replica, why));
    }

    /// Ends `run` with `error`, unless it has ended already.
    pub(crate) fn fail(&self, run: u64, error: Error) {
        if let (true, Reach::Remote(splits)) = (self.hall.fail(run, &error), &self.reach) {
            let groups: Vec<_> = lock(splits).values().flatten().cloned().collect();
            let links = groups.iter().flat_map(|group| self.link(group, self.plugin, 0));
            links.for_each(|link| link.abort(&error));
        }
    }
}
