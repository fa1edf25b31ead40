//! The log of matrix products.

use se_blas::{Blas, Gemm, GemmKind, GemmLog, GemmPlan, GemmRecord};
use se_core::DType;

use crate::cases::prelude::*;
use crate::context::or_skip;

cases![it_has_each_kind_of_product_while_it_is_on_until_it_is_taken];

fn it_has_each_kind_of_product_while_it_is_on_until_it_is_taken(cx: &Context) -> Outcome {
    let (other, cx) = (GemmLog::of(&cx.executor), cx.fresh()?);
    let (stream, log, gemm) = (&cx.stream, GemmLog::of(&cx.executor), Gemm::new(2, 3, 4));
    let (a, b, mut c) =
        (stream.alloc::<f32>(40)?, stream.alloc::<f32>(60)?, stream.alloc::<f32>(30)?);
    let own = GemmRecord::new(GemmKind::Plain, DType::F64, 1, [1, 2, 3]);
    or_skip(stream.gemm(&gemm, &a, &b, &mut c))?;
    log.add(own);
    ensure!(!log.is_enabled() && log.take().is_empty());

    log.set_enabled(true);
    stream.gemm(&gemm, &a, &b, &mut c)?;
    let dispatch = stream.last_dispatch();
    stream.gemm(&gemm.with_batches(5), &a, &b, &mut c)?;
    let (first, second) = c.as_slice_mut().split_at(6)?;
    stream.gemm_list(&gemm, &[a.as_slice(); 2], &[b.as_slice(); 2], &mut [first, second])?;
    GemmPlan::new(&cx.executor, &gemm)?.run(stream, &a, &b, &mut c)?;
    invalid(stream.gemm(&gemm.with_batches(6), &a, &b, &mut c), &[])?;
    log.add(own);
    ensure!(log.is_enabled() && !other.is_enabled());
    log.set_enabled(false);
    stream.gemm(&gemm, &a, &b, &mut c)?;

    let records = log.take();
    let wanted = [
        (GemmKind::Plain, [1, 2, 3, 4], [32, 48, 24]),
        (GemmKind::Strided, [5, 2, 3, 4], [160, 240, 120]),
        (GemmKind::Batched, [2, 2, 3, 4], [64, 96, 48]),
        (GemmKind::Planned, [1, 2, 3, 4], [32, 48, 24]),
        (GemmKind::Plain, [1, 1, 2, 3], [24, 48, 16]),
    ];
    let shape = |it: &GemmRecord| (it.kind, [it.batches, it.m, it.n, it.k], it.bytes);
    same(&Vec::from_iter(records.iter().map(shape)), &wanted)?;
    equal(
        records[0].plugin.zip(records[0].algorithm),
        dispatch.map(|it| (it.plugin, it.algorithm)),
    )?;
    ensure!(log.take().is_empty() && other.take().is_empty());
    Ok(stream.wait()?)
}
