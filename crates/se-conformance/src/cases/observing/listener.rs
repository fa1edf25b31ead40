//! Listeners: what they hear, and what they may do.

use std::sync::{Arc, Mutex, OnceLock};

use se_core::trace::{Call, Listener, ListenerId};
use se_core::{Error, Executor, Stream};

use crate::cases::prelude::*;
use crate::gate::panic_quietly;
use crate::kernels::{ADD, add};

cases![
    each_call_begins_and_ends_with_one_id_and_its_result,
    a_listener_may_call_the_library_and_remove_itself,
    a_panicking_listener_disturbs_neither_the_call_nor_the_others,
    calls_stay_paired_while_listeners_come_and_go,
];

/// Each call's id, and what was heard of it.
#[derive(Default)]
struct Diary(Mutex<Vec<(u64, String)>>);

impl Diary {
    fn take(&self) -> (Vec<u64>, Vec<String>) {
        std::mem::take(&mut *self.0.lock().unwrap()).into_iter().unzip()
    }
}

impl Listener for Diary {
    fn begin(&self, call: &Call<'_>) {
        let kernel = call.kernel().map_or(String::new(), |kernel| format!(" {}", kernel.name()));
        self.0.lock().unwrap().push((call.id(), format!("{}{kernel}", call.name())));
    }

    fn end(&self, call: &Call<'_>, result: Result<(), &Error>) {
        self.0.lock().unwrap().push((call.id(), format!("{:?}", result.map_err(Error::kind))));
    }
}

fn each_call_begins_and_ends_with_one_id_and_its_result(cx: &Context) -> Outcome {
    let (elsewhere, cx, diary) = (&cx.stream, cx.fresh()?, Arc::new(Diary::default()));
    let (stream, kernel) = (&cx.stream, cx.kernel(&ADD)?);
    let (x, mut y) = (stream.upload(&[1u32, 2])?, stream.alloc::<u32>(2)?);
    let id = cx.executor.add_listener(diary.clone());
    add(stream, &kernel, &mut y, &x, &x)?;
    invalid(stream.copy(x.slice(..1)?, &mut y), &[])?;
    holds(stream, &y, &[2, 4])?;
    elsewhere.wait()?;
    stream.callback(|| Err(failure("late")))?;
    reports(stream.wait(), "late")?;
    ensure!(cx.executor.remove_listener(id) && !cx.executor.remove_listener(id));
    stream.zero(&mut y)?;
    let (ids, heard) = diary.take();
    let wanted = [
        ["launch add", "Ok(())"],
        ["copy", "Err(InvalidArgument)"],
        ["download", "Ok(())"],
        ["callback", "Ok(())"],
        ["wait", "Err(NotFound)"],
    ];
    equal(heard, wanted.concat())?;
    ensure!(ids.chunks(2).all(|pair| pair[0] == pair[1]), "{ids:?}");
    ensure!(ids.iter().step_by(2).is_sorted_by(|a, b| a < b), "{ids:?}");
    Ok(())
}

fn a_listener_may_call_the_library_and_remove_itself(cx: &Context) -> Outcome {
    struct Busy(Executor, OnceLock<ListenerId>, Mutex<Vec<se_core::Result<Vec<u32>>>>);
    impl Busy {
        fn round_trip(&self, stream: &Stream, value: u32) {
            let back = stream.upload(&[value]).and_then(|buffer| stream.download(&buffer));
            self.2.lock().unwrap().push(back);
        }
    }
    impl Listener for Busy {
        fn begin(&self, call: &Call<'_>) {
            call.stream().iter().for_each(|stream| self.round_trip(stream, 1));
            self.1.get().map(|&id| self.0.remove_listener(id));
        }

        fn end(&self, call: &Call<'_>, _: Result<(), &Error>) {
            call.stream().iter().for_each(|stream| self.round_trip(stream, 2));
        }
    }
    let cx = cx.fresh()?;
    let mut x = cx.stream.alloc::<u32>(1)?;
    let busy = Arc::new(Busy(cx.executor.clone(), OnceLock::new(), Mutex::default()));
    let id = cx.executor.add_listener(busy.clone());
    cx.stream.fill32(&mut x, 6)?;
    busy.1.get_or_init(|| id);
    cx.stream.fill32(&mut x, 7)?;
    holds(&cx.stream, &x, &[7])?;
    let trips = busy.2.lock().unwrap().iter().cloned().collect::<Result<Vec<_>, _>>()?;
    equal(trips, [[1], [2], [1], [2]])?;
    equal(Arc::strong_count(&busy), 1)
}

fn a_panicking_listener_disturbs_neither_the_call_nor_the_others(cx: &Context) -> Outcome {
    struct Panicking;
    impl Listener for Panicking {
        fn begin(&self, _: &Call<'_>) {
            let _ = panic_quietly("at the begin");
        }

        fn end(&self, _: &Call<'_>, _: Result<(), &Error>) {
            let _ = panic_quietly("at the end");
        }
    }
    let (cx, diary) = (cx.fresh()?, Arc::new(Diary::default()));
    let mut x = cx.stream.alloc::<u32>(1)?;
    cx.executor.add_listener(Arc::new(Panicking));
    cx.executor.add_listener(diary.clone());
    cx.stream.fill32(&mut x, 7)?;
    holds(&cx.stream, &x, &[7])?;
    equal(diary.take().1, ["fill32", "Ok(())", "download", "Ok(())"])
}

fn calls_stay_paired_while_listeners_come_and_go(cx: &Context) -> Outcome {
    let (cx, diary) = (cx.fresh()?, Arc::new(Diary::default()));
    race(3, |_| {
        let stream = cx.executor.stream()?;
        let mut x = stream.alloc::<u32>(1)?;
        for round in 0..40 {
            let id = cx.executor.add_listener(diary.clone());
            stream.fill32(&mut x, round)?;
            cx.executor.remove_listener(id);
        }
        holds(&stream, &x, &[39])
    })?;
    let (ids, heard) = diary.take();
    let of = |is_end: bool| {
        let kept = ids.iter().zip(&heard).filter(|(_, text)| text.starts_with("Ok") == is_end);
        let mut ids = Vec::from_iter(kept.map(|(id, _)| *id));
        ids.sort_unstable();
        ids
    };
    ensure!(of(false).len() >= 120);
    same(&of(true), &of(false))
}
