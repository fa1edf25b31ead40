//! Events and downloads as futures.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{self, Poll, Wake, Waker};
use std::thread::ThreadId;

use se_core::Event;

use crate::cases::prelude::*;
use crate::gate::GLANCE;

cases![
    is_woken_once_when_its_work_ends_and_needs_none_after,
    reports_a_failure,
    is_not_held_up_by_a_stuck_stream_or_a_later_point,
    many_share_one_thread,
    wakes_only_its_latest_waker,
    may_be_dropped_or_forgotten_at_any_moment,
    an_event_is_awaited_at_its_latest_point,
    a_waker_may_panic_or_call_the_library,
];

/// A task of the simplest runtime. Its waker tells which thread woke it.
struct Task {
    waker: Waker,
    wakes: Receiver<ThreadId>,
}

struct Bell(Sender<ThreadId>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(std::thread::current().id());
    }
}

fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut task::Context::from_waker(waker))
}

impl Task {
    fn new() -> Self {
        let (bell, wakes) = mpsc::channel();
        Self { waker: Arc::new(Bell(bell)).into(), wakes }
    }

    #[track_caller]
    fn starts<F: Future + Unpin>(future: &mut F) -> Outcome<Self> {
        let task = Self::new();
        ensure!(poll(future, &task.waker).is_pending());
        Ok(task)
    }

    fn stays_asleep(&self) -> bool {
        self.wakes.recv_timeout(GLANCE).is_err()
    }

    /// Sleeps until it is woken, when the future must be ready.
    #[track_caller]
    fn ends<F: Future + Unpin>(&self, future: &mut F) -> Outcome<F::Output> {
        let _ = self.wakes.recv();
        match poll(future, &self.waker) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(Stop::fail("a task was woken for nothing")),
        }
    }
}

fn is_woken_once_when_its_work_ends_and_needs_none_after(cx: &Context) -> Outcome {
    let (stream, data) = (&cx.stream, words(1, 70_001));
    ensure!(matches!(poll(&mut Event::new(), Waker::noop()), Poll::Ready(Ok(()))));
    let before = Gate::hold(stream)?;
    let x = stream.upload(&data)?;
    let (mut event, mut download) = (stream.event()?, stream.download_async(&x)?);
    let mut nothing = stream.download_async(x.slice(..0)?)?;
    let _after = Gate::hold(stream)?;
    let tasks = [Task::starts(&mut event)?, Task::starts(&mut download)?];
    let third = Task::starts(&mut nothing)?;
    ensure!(tasks.iter().all(Task::stays_asleep));
    before.open();
    tasks[0].ends(&mut event)??;
    same(&tasks[1].ends(&mut download)??, &data)?;
    ensure!(third.ends(&mut nothing)??.is_empty() && tasks.iter().all(Task::stays_asleep));
    fails(download.wait(), ErrorKind::FailedPrecondition, &["already"]).map(drop)
}

fn reports_a_failure(cx: &Context) -> Outcome {
    let cx = cx.fresh()?;
    let (writer, reader) = (&cx.stream, cx.executor.stream()?);
    let mut x = writer.alloc::<u32>(16)?;
    let (mut earlier, gate) = (writer.event()?, Gate::hold(writer)?);
    writer.fill(&mut x, 7)?;
    let (mut event, mut download) = (writer.event()?, reader.download_async(&x)?);
    let tasks = [Task::starts(&mut event)?, Task::starts(&mut download)?];
    gate.fail("no luck");
    reports(tasks[0].ends(&mut event)?, "no luck")?;
    reports(tasks[1].ends(&mut download)?, "no luck")?;
    ensure!(matches!(poll(&mut writer.event()?, Waker::noop()), Poll::Ready(Err(_))));
    ensure!(matches!(poll(&mut earlier, Waker::noop()), Poll::Ready(Ok(()))));
    Ok(())
}

fn is_not_held_up_by_a_stuck_stream_or_a_later_point(cx: &Context) -> Outcome {
    let (stream, stuck) = (&cx.stream, cx.executor.stream()?);
    let _shut = Gate::hold(&stuck)?;
    let mut never = stuck.event()?;
    let first = Gate::hold(stream)?;
    let mut early = stream.event()?;
    let _second = Gate::hold(stream)?;
    let mut late = stream.event()?;
    let waiting = [Task::starts(&mut never)?, Task::starts(&mut late)?];
    ensure!(waiting.iter().all(Task::stays_asleep));
    let task = Task::starts(&mut early)?;
    first.open();
    task.ends(&mut early)??;
    ensure!(waiting.iter().all(Task::stays_asleep));
    Ok(())
}

fn many_share_one_thread(cx: &Context) -> Outcome {
    let (stream, task) = (&cx.stream, Task::new());
    let mut x = stream.alloc::<u32>(4)?;
    let gate = Gate::hold(stream)?;
    let mut downloads = Vec::new();
    for value in 0..100 {
        stream.fill(&mut x, value)?;
        let mut download = stream.download_async(&x)?;
        ensure!(poll(&mut download, &task.waker).is_pending());
        downloads.push((value, download));
    }
    gate.open();
    equal(task.wakes.iter().take(100).collect::<HashSet<_>>().len(), 1)?;
    downloads.into_iter().try_for_each(|(value, mut download)| {
        equal(poll(&mut download, &task.waker)?, Poll::Ready(vec![value; 4]))
    })
}

fn wakes_only_its_latest_waker(cx: &Context) -> Outcome {
    let gate = Gate::hold(&cx.stream)?;
    let mut event = cx.stream.event()?;
    let (old, new) = (Task::starts(&mut event)?, Task::starts(&mut event)?);
    let mut clone = event.clone();
    let other = Task::starts(&mut clone)?;
    gate.open();
    new.ends(&mut event)??;
    other.ends(&mut clone)??;
    ensure!(old.stays_asleep());
    Ok(())
}

fn may_be_dropped_or_forgotten_at_any_moment(cx: &Context) -> Outcome {
    let (stream, data) = (&cx.stream, words(2, 70_001));
    let x = stream.upload(&data)?;
    let gate = Gate::hold(stream)?;
    drop(stream.download_async(&x)?);
    let mut dropped = stream.download_async(&x)?;
    let Task { waker, wakes } = Task::starts(&mut dropped)?;
    drop((dropped, waker));
    // Its waker has gone with it, though the stream is stuck.
    equal(wakes.try_recv(), Err(mpsc::TryRecvError::Disconnected))?;

    // It is not dropped while the work runs, which is all that forgetting means to the library.
    let mut forgotten = stream.download_async(&x)?;
    let Task { waker, wakes } = Task::starts(&mut forgotten)?;
    drop((waker, x));
    gate.open();
    equal(wakes.iter().count(), 1)?;

    let x = stream.upload(&data)?;
    for _ in 0..20 {
        let _ = poll(&mut stream.download_async(&x)?, Waker::noop());
    }
    holds(stream, &x, &data)
}

fn an_event_is_awaited_at_its_latest_point(cx: &Context) -> Outcome {
    let (stream, other) = (&cx.stream, cx.executor.stream()?);
    let (first, second) = (Gate::hold(stream)?, Gate::hold(&other)?);
    let mut event = stream.event()?;
    let _abandoned = Task::starts(&mut event)?;
    other.record(&event)?;
    first.open();
    stream.wait()?;
    let task = Task::starts(&mut event)?;
    // It outlives its stream, too.
    drop(other);
    second.open();
    Ok(task.ends(&mut event)??)
}

fn a_waker_may_panic_or_call_the_library(cx: &Context) -> Outcome {
    struct Meddler(se_core::Stream, Sender<bool>);
    impl Wake for Meddler {
        fn wake(self: Arc<Self>) {
            let read = self.0.upload(&[5u32]).and_then(|x| self.0.download(&x));
            let _ = self.1.send(read.is_ok_and(|read| read == [5]));
            let _ = crate::gate::panic_quietly("a waker's bug");
        }
    }
    let (stream, (answer, answered)) = (&cx.stream, mpsc::channel());
    let gate = Gate::hold(stream)?;
    let (mut first, mut second) = (stream.event()?, stream.event()?);
    ensure!(poll(&mut first, &Arc::new(Meddler(stream.clone(), answer)).into()).is_pending());
    let task = Task::starts(&mut second)?;
    gate.open();
    task.ends(&mut second)??;
    equal(answered.recv(), Ok(true))
}
