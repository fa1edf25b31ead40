//! NVRTC's functions.

use std::ffi::{c_char, c_int};
use std::ptr;

use se_cuda_sys::nvrtc::*;

use crate::compiler::{nvrtc_architectures, program};
use crate::engine::Vendor;
use crate::ffi::{exports, get, make, put, put_bytes, status_names, text};
use crate::ledger;
use crate::refusal::{Code, Outcome};
use crate::settings::{Version, settings};

fn call(name: &'static str, body: impl FnOnce() -> Outcome) -> nvrtcResult {
    match ledger::account(name, body) {
        Ok(()) => NVRTC_SUCCESS,
        Err(Code::InvalidValue) => NVRTC_ERROR_INVALID_INPUT,
        Err(Code::InvalidHandle) => NVRTC_ERROR_INVALID_PROGRAM,
        Err(Code::InvalidOption) => NVRTC_ERROR_INVALID_OPTION,
        Err(Code::Compilation) => NVRTC_ERROR_COMPILATION,
        Err(Code::TooLateForName) => NVRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION,
        Err(Code::TooEarlyForName) => NVRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION,
        Err(Code::NotFound) => NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID,
        Err(Code::Raw(status)) => status,
        Err(_) => NVRTC_ERROR_INTERNAL_ERROR,
    }
}

status_names! { status_name:
    NVRTC_SUCCESS NVRTC_ERROR_OUT_OF_MEMORY NVRTC_ERROR_INVALID_INPUT NVRTC_ERROR_INVALID_PROGRAM
    NVRTC_ERROR_INVALID_OPTION NVRTC_ERROR_COMPILATION NVRTC_ERROR_BUILTIN_OPERATION_FAILURE
    NVRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION
    NVRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID
    NVRTC_ERROR_INTERNAL_ERROR
}

exports! { SYMBOLS;
    fn nvrtcGetErrorString(status: nvrtcResult) -> *const c_char {
        status_name(status).unwrap_or(c"NVRTC_ERROR unknown".as_ptr())
    }
    fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) {
        let Version(first, second) = settings().toolkit_version;
        put(major, first as c_int)?;
        put(minor, second as c_int)
    }
    fn nvrtcGetNumSupportedArchs(count: *mut c_int) {
        put(count, nvrtc_architectures(settings().toolkit_version).len() as c_int)
    }
    fn nvrtcGetSupportedArchs(numbers: *mut c_int) {
        let known = nvrtc_architectures(settings().toolkit_version);
        put_bytes(numbers.cast(), &known.into_iter().flat_map(u32::to_ne_bytes).collect::<Vec<_>>())
    }
    fn nvrtcCreateProgram(
        handle: *mut nvrtcProgram, source: *const c_char, name: *const c_char, count: c_int,
        headers: *const *const c_char, names: *const *const c_char,
    ) {
        make(handle, || {
            Ok(program::create(Vendor::Nvidia, source, name, count, headers, names)? as _)
        })
    }
    fn nvrtcDestroyProgram(handle: *mut nvrtcProgram) {
        program::destroy(get(handle)? as _)?;
        put(handle, ptr::null_mut())
    }
    fn nvrtcAddNameExpression(handle: nvrtcProgram, expression: *const c_char) {
        program::with(handle as _, |program| program.add_name(text(expression)?))
    }
    fn nvrtcCompileProgram(handle: nvrtcProgram, count: c_int, options: *const *const c_char) {
        program::with(handle as _, |program| program.compile(count, options))
    }
    fn nvrtcGetLoweredName(
        handle: nvrtcProgram, expression: *const c_char, symbol: *mut *const c_char,
    ) {
        program::with(handle as _, |program| program.lowered_name(expression, symbol))
    }
    fn nvrtcGetProgramLogSize(handle: nvrtcProgram, size: *mut usize) {
        program::with(handle as _, |program| put(size, program.log.len()))
    }
    fn nvrtcGetProgramLog(handle: nvrtcProgram, log: *mut c_char) {
        program::with(handle as _, |program| put_bytes(log, &program.log))
    }
    fn nvrtcGetPTXSize(handle: nvrtcProgram, size: *mut usize) {
        program::with(handle as _, |program| put(size, program.ptx.len()))
    }
    fn nvrtcGetPTX(handle: nvrtcProgram, ptx: *mut c_char) {
        program::with(handle as _, |program| put_bytes(ptx, &program.ptx))
    }
    fn nvrtcGetCUBINSize(handle: nvrtcProgram, size: *mut usize) {
        program::with(handle as _, |program| put(size, program.binary.len()))
    }
    fn nvrtcGetCUBIN(handle: nvrtcProgram, cubin: *mut c_char) {
        program::with(handle as _, |program| put_bytes(cubin, &program.binary))
    }
}
