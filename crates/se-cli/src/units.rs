//! Times and sizes, in the unit that suits each.

/// The number, and its unit.
pub(crate) fn scaled_time(seconds: f64) -> (f64, &'static str) {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-9, "ns"));
    (seconds / size, unit)
}

/// Such as `1.25 ms`.
pub(crate) fn time(seconds: f64) -> String {
    let (number, unit) = scaled_time(seconds);
    if seconds > 0.0 { format!("{number:.2} {unit}") } else { "0".to_owned() }
}

/// Such as `3.5 MiB`, from 1 KiB on.
pub(crate) fn rounded_size(bytes: u64) -> Option<String> {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let (size, unit) = units.into_iter().find(|unit| bytes >= unit.0)?;
    Some(format!("{:.1} {unit}", bytes as f64 / size as f64))
}

/// Such as `3.5 MiB` or `12 B`.
pub(crate) fn size(bytes: u64) -> String {
    rounded_size(bytes).unwrap_or_else(|| format!("{bytes} B"))
}
