//! The functions of NCCL and RCCL, which have the same names.

/// Defines `SYMBOLS`, given a library's driver, its type of stream and its version's number.
macro_rules! collective_routines {
    ($driver:ident, $stream:ty, $version:expr) => {
        use std::ffi::{c_char, c_int, c_void};

        use $crate::engine::library::collective::group::Group;
        use $crate::engine::library::collective::transfer::{Function, Request, reduction};
        use $crate::engine::library::collective::{config, link, status};
        use $crate::ffi::{make, put};
        use $crate::refusal::Outcome;

        fn call(name: &'static str, body: impl FnOnce() -> Outcome) -> ncclResult_t {
            status($driver.call(name, body))
        }

        fn communicate(
            function: Function,
            (input, output): (*const c_void, *mut c_void),
            (count, element): (usize, ncclDataType_t),
            (comm, stream): (ncclComm_t, $stream),
        ) -> Outcome {
            let request =
                Request { function, input: input as _, output: output as _, count, element };
            $driver.session()?.communicate(comm as _, stream as _, request)
        }

        $crate::ffi::exports! { SYMBOLS;
            fn ncclGetVersion(version: *mut c_int) {
                put(version, $version)
            }
            fn ncclGetErrorString(result: ncclResult_t) -> *const c_char {
                let texts = [
                    c"no error", c"an error of the driver", c"an error of the system",
                    c"internal error", c"invalid argument", c"invalid usage",
                    c"an error of another rank or of the network", c"in progress",
                ];
                texts.get(result as usize).unwrap_or(&c"unknown status").as_ptr()
            }
            // As documented, it may be about an unrelated call.
            fn ncclGetLastError(_comm: ncclComm_t) -> *const c_char {
                $crate::control::answer(Some($crate::ledger::ledger().last_refusal.clone()))
            }
            fn ncclGetUniqueId(id: *mut ncclUniqueId) {
                let internal = link::unique_id($driver.vendor).map(|byte| byte as c_char);
                put(id, ncclUniqueId { internal })
            }
            fn ncclCommInitRankConfig(
                comm: *mut ncclComm_t, size: c_int, id: ncclUniqueId, rank: c_int,
                config: *mut ncclConfig_t,
            ) {
                put(comm, std::ptr::null_mut())?;
                let is_blocking = config::is_blocking(config.cast())?;
                let id = id.internal.map(|byte| byte as u8);
                let publish = |handle| comm.write_unaligned(handle as _);
                $driver.session()?.create_communicator((id, rank, size), is_blocking, publish)
            }
            fn ncclCommFinalize(comm: ncclComm_t) {
                $driver.session()?.finalize_communicator(comm as _)
            }
            fn ncclCommDestroy(comm: ncclComm_t) {
                $driver.session()?.destroy_communicator(comm as _)
            }
            fn ncclCommAbort(comm: ncclComm_t) {
                $driver.session()?.abort_communicator(comm as _)
            }
            fn ncclCommGetAsyncError(comm: ncclComm_t, state: *mut ncclResult_t) {
                make(state, || $driver.session()?.poll_communicator(comm as _))
            }
            fn ncclGroupStart() {
                Group::open(&$driver);
                Ok(())
            }
            fn ncclGroupEnd() -> ncclResult_t {
                let group = Group::close(&$driver);
                call("ncclGroupEnd", || $driver.lock().end_group(group?))
            }
            fn ncclAllReduce(
                input: *const c_void, output: *mut c_void, count: usize, element: ncclDataType_t,
                how: ncclRedOp_t, comm: ncclComm_t, stream: $stream,
            ) {
                let function = Function::AllReduce(reduction(how)?);
                communicate(function, (input, output), (count, element), (comm, stream))
            }
            fn ncclReduceScatter(
                input: *const c_void, output: *mut c_void, count: usize, element: ncclDataType_t,
                how: ncclRedOp_t, comm: ncclComm_t, stream: $stream,
            ) {
                let function = Function::ReduceScatter(reduction(how)?);
                communicate(function, (input, output), (count, element), (comm, stream))
            }
            fn ncclAllGather(
                input: *const c_void, output: *mut c_void, count: usize, element: ncclDataType_t,
                comm: ncclComm_t, stream: $stream,
            ) {
                communicate(Function::AllGather, (input, output), (count, element), (comm, stream))
            }
            fn ncclBroadcast(
                input: *const c_void, output: *mut c_void, count: usize, element: ncclDataType_t,
                root: c_int, comm: ncclComm_t, stream: $stream,
            ) {
                let function = Function::Broadcast(root);
                communicate(function, (input, output), (count, element), (comm, stream))
            }
            fn ncclSend(
                input: *const c_void, count: usize, element: ncclDataType_t, peer: c_int,
                comm: ncclComm_t, stream: $stream,
            ) {
                let buffers = (input, std::ptr::null_mut());
                communicate(Function::Send(peer), buffers, (count, element), (comm, stream))
            }
            fn ncclRecv(
                output: *mut c_void, count: usize, element: ncclDataType_t, peer: c_int,
                comm: ncclComm_t, stream: $stream,
            ) {
                let buffers = (std::ptr::null(), output);
                communicate(Function::Receive(peer), buffers, (count, element), (comm, stream))
            }
        }
    };
}

pub(crate) use collective_routines;
