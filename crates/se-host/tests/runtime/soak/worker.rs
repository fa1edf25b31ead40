//! One thread of the soak test: random operations, and a model of what they must give.

use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use fastrand::Rng;
use se_core::memory::AllocOptions;
use se_core::{Args, Buffer, Error, ErrorKind, Event, Priority, Result, Stream};

use super::{LIMIT, World};

const BUFFERS: usize = 6;
/// Enough that an upload of a whole buffer does not travel in its command.
const LEN: usize = 1500;
/// The most operations in a row on one stream.
const BURST: u64 = 64;

/// The kernel's work, in which the order of operations matters.
pub(super) fn mix(y: &mut [u32], x: &[u32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = y.wrapping_mul(31).wrapping_add(*x));
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(std::thread::current()))), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

/// A buffer, and what it holds once its work has ended.
struct Modelled {
    buffer: Buffer<u32>,
    model: Vec<u32>,
}

pub(super) struct Worker<'a> {
    world: &'a World,
    random: Rng,
    buffers: Vec<Modelled>,
    event: Event,
    /// The callbacks that have run. Each, and each owner of borrowed memory, holds a reference.
    called: Arc<AtomicU64>,
    counts: BTreeMap<&'static str, u64>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(world: &'a World, seed: u64) -> Result<Self> {
        let stream = world.executor.stream()?;
        let new = |_| Ok(Modelled { buffer: stream.alloc(LEN)?, model: vec![0; LEN] });
        let buffers = (0..BUFFERS).map(new).collect::<Result<_>>()?;
        let (event, called, counts) = Default::default();
        Ok(Self { world, random: Rng::with_seed(seed), buffers, event, called, counts })
    }

    pub(super) fn run(&mut self, mut operations: u64) -> Result<()> {
        let world = self.world;
        while operations > 0 {
            let burst = self.random.u64(1..=BURST).min(operations);
            let stream = world.streams[self.random.usize(..world.streams.len())].read().unwrap();
            (0..burst).try_for_each(|_| self.operate(&stream))?;
            drop(stream);
            match u64::from(self.random.u32(..world.size.trouble)) / burst {
                0 => self.fail_a_stream()?,
                1 => self.exhaust_memory()?,
                _ => {}
            }
            operations -= burst;
            world.progress.fetch_add(burst, Relaxed);
        }
        Ok(())
    }

    /// Checks all that is left to check. Its work has ended.
    pub(super) fn finish(mut self) -> Result<BTreeMap<&'static str, u64>> {
        for Modelled { mut buffer, model } in self.buffers.drain(..) {
            assert!(buffer.host_slice()? == model);
        }
        self.world.executor.synchronize()?;
        assert_eq!(self.called.load(Relaxed), self.counts["callbacks"]);
        assert_eq!(Arc::strong_count(&self.called), 1, "a callback or an owner is never dropped");
        Ok(self.counts)
    }

    fn note(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn range(&mut self, len: usize) -> Range<usize> {
        let start = self.random.usize(..=LEN - len);
        start..start + len
    }

    fn operate(&mut self, stream: &Stream) -> Result<()> {
        let len = if self.random.u8(..8) == 0 { LEN } else { self.random.usize(..200) };
        let (to, from, value) = (self.range(len), self.range(len), self.random.u32(..));
        let words = |len: usize| (0..len as u32).map(|index| index ^ value).collect::<Vec<_>>();
        let first = self.random.usize(..BUFFERS);
        let second = (first + self.random.usize(1..BUFFERS)) % BUFFERS;
        let [y, x] = self.buffers.get_disjoint_mut([first, second]).unwrap();
        let (dst, model) = (y.buffer.slice_mut(to.clone())?, &mut y.model[to]);
        let (src, held) = (x.buffer.slice(from.clone())?, &x.model[from]);
        let done = match self.random.u32(..1000) {
            0..300 => {
                mix(model, held);
                let blocks = 1 + u32::from(len == LEN);
                stream.launch_rust(&self.world.mix, blocks, Args::new().write(dst).read(src))?;
                "launches"
            }
            300..450 => {
                model.fill(value);
                stream.fill(dst, value).map(|()| "fills")?
            }
            450..600 => {
                model.copy_from_slice(held);
                stream.copy(src, dst).map(|()| "copies")?
            }
            600..700 => {
                model.copy_from_slice(&words(len));
                match value % 2 {
                    0 => stream.upload_into(model, dst)?,
                    _ => stream.upload_vec(words(len), dst)?,
                }
                "uploads"
            }
            700..800 => match stream.alloc::<u32>(len << (value % 4)) {
                Ok(mut temporary) => {
                    mix(model, &vec![0; len]);
                    let zeros = temporary.slice(..len)?;
                    stream.launch_rust(&self.world.mix, 1, Args::new().write(dst).read(zeros))?;
                    // The block's next owner must not see this.
                    stream.fill(&mut temporary, value).map(|()| "temporaries")?
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => "refused allocations",
                Err(error) => return Err(error),
            },
            800..870 => {
                let called = self.called.clone();
                let count = move || {
                    called.fetch_add(1, Relaxed);
                    Ok(())
                };
                stream.callback(count).map(|()| "callbacks")?
            }
            870..920 => stream.record(&self.event).map(|()| "records")?,
            920..950 => stream.wait_for_event(&self.event).map(|()| "waits for events")?,
            950..965 => {
                y.model = words(LEN);
                y.buffer = stream.executor().adopt(words(LEN))?;
                "adopted vectors"
            }
            965..975 => {
                y.model = words(LEN);
                let mut memory = words(LEN);
                let (ptr, owner) = (memory.as_mut_ptr().into(), (memory, self.called.clone()));
                // SAFETY: the vector holds the elements, and nothing else uses it.
                y.buffer = unsafe { Buffer::from_raw(stream, ptr, LEN, owner)? };
                "borrowed buffers"
            }
            975..985 => {
                let mut download = stream.download_async(src)?;
                let task = &mut Context::from_waker(Waker::noop());
                if let Poll::Ready(found) = Pin::new(&mut download).poll(task) {
                    assert!(found? == held);
                }
                "dropped futures"
            }
            985..990 => {
                let counter = &self.world.counter;
                stream.launch_rust(&self.world.count, 1, Args::new().write(counter))?;
                "shared additions"
            }
            990..995 => {
                assert!(stream.download(&x.buffer)? == x.model);
                "checked downloads"
            }
            995..999 => {
                assert!(block_on(stream.download_async(&x.buffer)?)? == x.model);
                "checked futures"
            }
            _ => {
                y.model[0] = y.model[0].wrapping_add(1);
                // SAFETY: it writes the first element of the buffer that it declares.
                unsafe {
                    stream.lend(Args::new().write(&mut y.buffer), |scope| {
                        let first = scope.ptr(0)?.as_ptr::<u32>();
                        *first = (*first).wrapping_add(1);
                        Ok::<_, Error>("scopes")
                    })??
                }
            }
        };
        self.note(done);
        Ok(())
    }

    /// Replaces a shared stream, and fails the old one behind the work of all threads on it.
    fn fail_a_stream(&mut self) -> Result<()> {
        let World { executor, streams, .. } = self.world;
        let (slot, new) = (&streams[self.random.usize(..streams.len())], executor.stream()?);
        let doomed = std::mem::replace(&mut *slot.write().unwrap(), new);
        let Modelled { buffer, model } = &mut self.buffers[self.random.usize(..BUFFERS)];
        let panics = self.random.bool();
        doomed.callback(move || match panics {
            true => std::panic::resume_unwind(Box::new("planted")),
            false => Err(Error::new(ErrorKind::NotFound, "planted")),
        })?;
        doomed.fill(&mut *buffer, 0)?;
        let (reader, healer) = (executor.stream()?, executor.pooled_stream(Priority::Default)?);
        let outcomes = [
            block_on(reader.download_async(&*buffer)?).map(drop),
            healer.download(&*buffer).map(drop),
            block_on(doomed.event()?),
        ];
        for outcome in outcomes {
            assert!(outcome.unwrap_err().message().ends_with("planted"));
        }
        healer.upload_into(model, buffer)?;
        self.note("failed callbacks");
        Ok(())
    }

    /// Allocates until the limit refuses, which other threads may feel too.
    fn exhaust_memory(&mut self) -> Result<()> {
        let stream = self.world.executor.pooled_stream(Priority::Default)?;
        let options = AllocOptions::new().with_retry(self.random.bool());
        let mut hoard = Vec::new();
        let error = loop {
            let len = self.random.usize(LIMIT / 32..LIMIT / 8);
            // SAFETY: it is never read.
            match unsafe { stream.alloc_uninit_with::<u8>(len, options) } {
                Ok(mut buffer) => {
                    stream.zero(buffer.slice_mut(len - 64..)?)?;
                    hoard.push(buffer);
                }
                Err(error) => break error,
            }
            assert!(hoard.len() <= 32, "the limit does not hold");
        };
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        self.note("refused allocations");
        Ok(())
    }
}
