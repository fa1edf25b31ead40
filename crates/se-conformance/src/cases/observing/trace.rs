//! Traces: what a device's work leaves in the file.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use se_blas::{Blas, Gemm};
use se_core::trace::{self, Trace, TraceOptions};
use se_core::{Args, StreamOptions};

use crate::cases::prelude::*;
use crate::context::or_skip;
use crate::kernels::{ADD, add};

cases![
    work_follows_its_call_in_order_with_the_devices_times,
    an_inserted_wait_names_its_buffer_and_a_failure_its_error,
    commands_that_were_recorded_before_it_began_keep_their_names,
    the_memory_counter_follows_allocations,
];

/// The events of a trace, each of which is a line.
struct Events(Vec<String>);

impl Events {
    fn of(cx: &Context, work: impl FnOnce() -> Outcome) -> Outcome<Self> {
        static FILES: AtomicU32 = AtomicU32::new(0);
        let (process, number) = (std::process::id(), FILES.fetch_add(1, Ordering::Relaxed));
        let path = std::env::temp_dir().join(format!("se-check-{process}-{number}.json"));
        let trace =
            or_skip(Trace::start_with(path, &TraceOptions::new().with_executor(&cx.executor)))?;
        let (path, worked, finished) = (trace.path().to_owned(), work(), trace.finish());
        let text = std::fs::read_to_string(&path).map_err(Stop::fail);
        let _ = std::fs::remove_file(path);
        worked.and(Ok(finished?))?;
        Ok(Self(text?.lines().map(str::to_owned).collect()))
    }

    fn with(&self, parts: &[&str]) -> Vec<&str> {
        let lines = self.0.iter().map(String::as_str);
        lines.filter(|line| parts.iter().all(|part| line.contains(part))).collect()
    }

    #[track_caller]
    fn one(&self, parts: &[&str]) -> Outcome<&str> {
        match self.with(parts)[..] {
            [only] => Ok(only),
            _ => Err(Stop::fail(format_args!("not one event has {parts:?} in {:#?}", self.0))),
        }
    }
}

/// A member of an event. If there is none, it equals nothing.
fn number(event: &str, key: &str) -> f64 {
    let rest = event.split_once(&format!("\"{key}\":")).map_or("", |(_, rest)| rest);
    rest.split([',', '}']).next().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

/// Less a rounding error.
fn end(slice: &str) -> f64 {
    number(slice, "ts") + number(slice, "dur") - 1e-4
}

fn work_follows_its_call_in_order_with_the_devices_times(cx: &Context) -> Outcome {
    let cx = cx.fresh()?;
    let stream = cx.executor.stream_with(&StreamOptions::new().with_name("a \"b\"\n"))?;
    let (kernel, x, mut y) = (cx.kernel(&ADD)?, stream.upload(&[1u32; 9])?, stream.alloc(9)?);
    let events = Events::of(&cx, || {
        let gate = Gate::hold(&stream)?;
        trace::named("doubling", || add(&stream, &kernel, &mut y, &x, &x))?;
        std::thread::sleep(Duration::from_millis(2));
        gate.open();
        holds(&stream, &y, &[2; 9])
    })?;
    let call = events.one(&[r#""cat":"call","name":"launch""#, r#""kernel":"add""#])?;
    let held = events.one(&[r#""cat":"host","name":"callback""#])?;
    let launch = events.one(&[r#""cat":"kernel","name":"doubling""#, r#""operation":"add""#])?;
    let download = events.one(&[r#""cat":"copy","name":"download""#, r#""bytes":36"#])?;
    equal(number(launch, "id"), number(call, "id"))?;
    equal(number(launch, "tid"), number(events.one(&["thread_name", r#"a \"b\"\u000a"#])?, "tid"))?;
    ensure!(number(launch, "ts") >= (end(call) + 2000.0).max(end(held)), "{call} {held} {launch}");
    ensure!(number(download, "ts") >= end(launch), "{launch} {download}");
    let mut arrivals = events.with(&[r#""ph":"f""#]).into_iter();
    let arrival = arrivals
        .find(|flow| number(flow, "ts") >= end(held) && number(flow, "ts") == number(launch, "ts"));
    let id = format!("\"id\":{},", number(arrival.unwrap_or_default(), "id"));
    let departure = events.one(&[r#""ph":"s""#, &id])?;
    equal(number(departure, "tid"), number(call, "tid"))?;
    ensure!((number(call, "ts")..=end(call) + 1e-3).contains(&number(departure, "ts")));
    match launch.contains(r#""times":"issued""#) {
        true => Err(Stop::Skip("the device has no timestamps".into())),
        false => Ok(()),
    }
}

fn an_inserted_wait_names_its_buffer_and_a_failure_its_error(cx: &Context) -> Outcome {
    let cx = cx.fresh()?;
    let (writer, reader) =
        (cx.executor.stream_with(&StreamOptions::new().with_name("writer"))?, &cx.stream);
    let (mut x, mut y) = (writer.alloc::<u32>(8)?, reader.alloc::<u32>(2)?);
    let events = Events::of(&cx, || {
        let gate = Gate::hold(&writer)?;
        writer.fill32(&mut x, 1)?;
        reader.copy(x.slice(1..3)?, &mut y)?;
        gate.open();
        writer.callback(|| Err(failure("planted")))?;
        reader.wait_for_stream(&writer)?;
        reports(reader.wait(), "planted")?;
        reports(cx.executor.synchronize(), "planted")
    })?;
    let address = format!("{:?}", x.as_slice().device_ptr());
    let wait = events.one(&["inserted wait", "bytes 4..12", &address, r#""for":"writer of"#])?;
    let copy = events.one(&[r#""cat":"copy","name":"copy""#])?;
    ensure!(number(wait, "tid") == number(copy, "tid") && end(wait) <= number(copy, "ts"));
    events.one(&[r#""cat":"wait","name":"wait""#, r#""for":"writer of"#])?;
    events.one(&[r#""cat":"host""#, r#""error":"planted""#])?;
    events.one(&[r#""cat":"call","name":"wait""#, "planted"]).map(drop)
}

fn commands_that_were_recorded_before_it_began_keep_their_names(cx: &Context) -> Outcome {
    let cx = cx.fresh()?;
    let (stream, mut dispatch) = (&cx.stream, None);
    let (a, mut c) = (stream.upload(&[3.0f32])?, stream.alloc::<f32>(1)?);
    let commands = or_skip(cx.executor.record(|recorder| {
        recorder.repeat(3, || {
            recorder.labelled("clear", || recorder.zero(&mut c))?;
            recorder.labelled("square", || recorder.gemm(&Gemm::new(1, 1, 1), &a, &a, &mut c))?;
            dispatch = recorder.last_dispatch();
            Ok(())
        })
    }))?;
    stream.submit(&commands, &Args::new())?;
    stream.wait()?;
    let events = Events::of(&cx, || {
        stream.submit(&commands, &Args::new())?;
        holds(stream, &c, &[9.0])
    })?;
    let (plugin, algorithm) = dispatch.map(|it| (it.plugin, it.algorithm)).unwrap_or_default();
    let by = format!(r#""operation":"gemm","plugin":"{plugin}","algorithm":"{algorithm}""#);
    let (clears, squares) =
        (events.with(&[r#""name":"clear""#]), events.with(&[r#""name":"square""#, &by]));
    ensure!(clears.len() == 3 && squares.len() >= 3, "{:#?}", events.0);
    let whole = events.one(&[r#""name":"repeat loop""#])?;
    let is_inside =
        |part: &&str| number(whole, "ts") <= number(part, "ts") && end(part) <= end(whole) + 1e-4;
    ensure!(clears.iter().chain(&squares).all(is_inside), "{:#?}", events.0);
    Ok(())
}

fn the_memory_counter_follows_allocations(cx: &Context) -> Outcome {
    let cx = cx.fresh()?;
    let events = Events::of(&cx, || {
        let first = cx.stream.alloc::<u8>(1000)?;
        let _second = cx.stream.alloc::<u32>(6)?;
        drop(first);
        Ok(cx.stream.wait()?)
    })?;
    let counts = events.with(&[r#""ph":"C","name":"device memory""#]);
    ensure!(counts.iter().all(|count| number(count, "reserved") >= number(count, "in use")));
    equal(Vec::from_iter(counts.iter().map(|it| number(it, "in use"))), [1000.0, 1024.0, 24.0, 0.0])
}
