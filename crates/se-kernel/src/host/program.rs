//! The C++ program that the compiler gets: the prelude, the user's source, and its tables.

use std::fmt::Write;

use se_core::Result;
use se_core::kernel::Image;

use super::{MAX_SHARED_MEMORY, Options, rewrite};
use crate::includes::FILES;
use crate::{Dialect, Unit};

macro_rules! prelude {
    ($($name:literal)*) => {
        concat!($(
            "#line 1 \"<prelude>/", $name, "\"\n", include_str!(concat!("prelude/", $name))
        ),*)
    };
}

pub(super) const MACROS: &str = prelude!("macros.h");
const SCHEDULER: &str = prelude!("types.h" "context.h" "notes.h" "block.h");
const LIBRARY: &str = prelude!("warp.h" "memory.h" "math.h" "regions.h" "entry.h");
/// What checked mode adds after each of those two.
pub(super) const CHECKS: [&str; 2] =
    [prelude!("check.h" "check_hooks.h"), prelude!("check_entry.h")];
const HALF: &str = prelude!("half.h");
const HALF_NAMES: &str = include_str!("prelude/half_names.h");

/// All that this library contributes to a program, for the cache's key.
pub(super) fn texts() -> impl Iterator<Item = &'static str> {
    let includes =
        FILES.iter().flat_map(|&(name, text, aliases)| [&[name, text], aliases].concat());
    [MACROS, SCHEDULER, LIBRARY, HALF, HALF_NAMES].into_iter().chain(includes)
}

/// The files of the usual includes that `unit` may name. The standard library's are the same as
/// on a GPU.
pub(super) fn includes(unit: &Unit) -> Vec<(&'static str, String)> {
    let texts = || unit.headers().map(|(_, text)| text).chain([unit.text()]);
    let mut files = Vec::new();
    for &(name, text, aliases) in FILES {
        let text = match name {
            "se_fp16.h" | "se_bf16.h" => HALF_NAMES,
            "se_groups.h" => "#error cooperative groups are not available on the host",
            _ => text,
        };
        let named = aliases.iter().filter(|alias| texts().any(|text| text.contains(*alias)));
        files.extend(named.map(|&alias| (alias, format!("#include <{name}>"))));
        files.push((name, format!("#line 1 \"<prelude>/{name}\"\n{text}")));
    }
    files
}

/// The program for `source`, which is `unit` after preprocessing.
pub(super) fn assemble(source: &str, unit: &Unit, options: &Options) -> Result<String> {
    let warp_size = options.warp_size;
    let mut program = format!(
        "#define SE_WARP_SIZE {warp_size}\n#define SE_MAX_SHARED_MEMORY {MAX_SHARED_MEMORY}\n"
    );
    let checks = if options.checks { CHECKS } else { [""; 2] };
    program.extend([SCHEDULER, checks[0], LIBRARY, checks[1]]);
    let is_named =
        |word| source.contains(word) || unit.instances().iter().any(|it| it.contains(word));
    if ["__half", "2half", "bfloat16"].into_iter().any(is_named) {
        program += HALF;
    }
    program += &rewrite::for_host(source, options.checks);

    let image = unit.instances().iter().fold(Image::source(source), Image::with_instance);
    let declarations = Unit::new(&image)?.scan(Dialect::Host);
    let (mut kernels, mut symbols) = (String::new(), String::new());
    let launchable = declarations.kernels().iter().filter(|kernel| !kernel.is_overloaded());
    for (number, name) in launchable.map(|kernel| kernel.name()).enumerate() {
        _ = write!(program, "\n#line 1 \"<kernel {}>\"\n", name.escape_default());
        _ = write!(program, "SE_ENTRIES({number}, {name})");
        _ = write!(kernels, "SE_KERNEL({number}, {name:?}, {name}) ");
    }
    for name in declarations.symbols().iter().map(|symbol| symbol.name()) {
        _ = write!(symbols, "SE_SYMBOL({name:?}, {name}) ");
    }
    _ = writeln!(program, "\n#line 1 \"<tables>\"");
    _ = writeln!(program, "static const __se::Kernel __se_kernels[] = {{{kernels}{{}}}};");
    _ = writeln!(program, "static const __se::Symbol __se_symbols[] = {{{symbols}{{}}}};");
    Ok(program + "SE_MODULE(__se_kernels, __se_symbols)\n")
}
