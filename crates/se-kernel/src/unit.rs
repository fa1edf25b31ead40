//! Source with everything that it includes, so that its text alone decides what is compiled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

use se_core::kernel::{Format, Image};
use se_core::{Error, Result};

use crate::cache::Key;
use crate::lex::{self, at};

/// Portable source with its defines applied and its headers gathered.
///
/// A header is looked for in memory, then beside the file that includes it, then in the folders
/// of `-I` options. One that is not found is left to the compiler.
#[derive(Clone, Debug)]
pub struct Unit {
    name: String,
    text: String,
    headers: BTreeMap<String, String>,
    files: Vec<PathBuf>,
    missing: BTreeSet<String>,
    options: Vec<String>,
    instances: Vec<String>,
    fast_math: bool,
}

impl Unit {
    /// Gathers the unit of `image`, reading the headers that it includes from disk.
    pub fn new(image: &Image) -> Result<Self> {
        if image.format() != Format::PortableSource {
            return Err(Error::invalid(format!("{image:?} is not portable source")));
        }
        Self::gather(image)
    }

    /// The same for source in any language with C's preprocessor.
    pub(crate) fn gather(image: &Image) -> Result<Self> {
        let name = image.name();
        let options = Options::parse(image)?;
        let mut gatherer = Gatherer::new(image, options.folders);
        let origin = image.path().map_or(Origin::Memory(String::new()), Origin::disk);
        let mut text = gatherer.adapt("<options>", &options.preamble, &origin);
        text += &gatherer.adapt(name, &String::from_utf8_lossy(image.bytes()), &origin);
        let headers = gatherer.finish();
        let Gatherer { files, missing, .. } = gatherer;
        let instances: Vec<_> = image.instances().map(str::to_owned).collect();
        let texts = || headers.values().chain([&text]).chain(&options.rest).chain(&instances);
        if texts().any(|text| text.contains('\0')) {
            return Err(Error::invalid(format!("{name}, a header or an option holds a NUL byte"))
                .with_help("source is UTF-8 text; give compiled code its own format"));
        }
        let (options, fast_math) = (options.rest, options.fast_math);
        Ok(Self {
            name: name.to_owned(),
            text,
            headers,
            files,
            missing,
            options,
            instances,
            fast_math,
        })
    }

    /// The file name that error messages show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The defines, then the main source under its own name and line numbers.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each header, under a relative name that is safe to create in a folder.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The headers that were read from disk.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The includes that were not found, and are left to the compiler.
    pub fn missing(&self) -> impl Iterator<Item = &str> {
        self.missing.iter().map(String::as_str)
    }

    /// The options that are left for the compiler.
    pub fn options(&self) -> &[String] {
        &self.options
    }

    /// The template instances that were asked for.
    pub fn instances(&self) -> &[String] {
        &self.instances
    }

    /// Whether fast math was asked for, in any compiler's spelling.
    pub fn fast_math(&self) -> bool {
        self.fast_math
    }

    /// A cache key that covers all of the unit. `purpose` names what is made from it.
    pub fn key(&self, purpose: &str) -> Key {
        Key::new(purpose)
            .with(&self.text)
            .with_all(self.headers().flat_map(|(name, text)| [name, text]))
            .with_all(&self.options)
            .with_all(&self.instances)
            .with([u8::from(self.fast_math)])
    }
}

#[derive(Default)]
struct Options {
    preamble: String,
    folders: Vec<PathBuf>,
    rest: Vec<String>,
    fast_math: bool,
}

impl Options {
    fn parse(image: &Image) -> Result<Self> {
        let mut parsed = Self::default();
        for (name, value) in image.defines() {
            parsed.define(name, value);
        }
        let mut options = image.options().map(str::trim);
        while let Some(option) = options.next() {
            let mut value = |short: &str, long: &str| {
                let Some(rest) = option.strip_prefix(long).or(option.strip_prefix(short)) else {
                    return Ok(None);
                };
                let rest = Some(rest.trim_start_matches(['=', ' '])).filter(|r| !r.is_empty());
                let missing = || Error::invalid(format!("the option {option} needs a value"));
                rest.or_else(|| options.next()).map(Some).ok_or_else(missing)
            };
            if let Some(definition) = value("-D", "--define-macro")? {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                parsed.define(name, value);
            } else if let Some(name) = value("-U", "--undefine-macro")? {
                _ = writeln!(parsed.preamble, "#undef {name}");
            } else if let Some(name) = value("-include", "--pre-include")? {
                _ = writeln!(parsed.preamble, "#include \"{name}\"");
            } else if let Some(folder) = value("-I", "--include-path")? {
                parsed.folders.push(folder.into());
                parsed.rest.push(format!("-I{folder}"));
            } else if matches!(option, "--use_fast_math" | "-use_fast_math" | "-ffast-math") {
                parsed.fast_math = true;
            } else {
                parsed.rest.push(option.to_owned());
            }
        }
        Ok(parsed)
    }

    fn define(&mut self, name: &str, value: &str) {
        _ = writeln!(self.preamble, "#define {name} {}", value.replace(['\r', '\n'], " "));
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    Memory(String),
    Disk(PathBuf),
}

impl Origin {
    fn disk(path: &Path) -> Self {
        Self::Disk(path.to_owned())
    }
}

/// Follows every `#include`, whatever conditional it is in: only the compiler knows which count.
struct Gatherer<'a> {
    memory: BTreeMap<&'a str, &'a str>,
    folders: Vec<PathBuf>,
    /// The name under which the compiler gets each header.
    names: HashMap<Origin, String>,
    /// Headers whose own includes have not been followed: our name, theirs, text and origin.
    waiting: Vec<(String, String, String, Origin)>,
    /// Strings in macros, which an `#include MACRO` may turn out to name.
    candidates: Vec<(String, Origin)>,
    has_computed_include: bool,
    files: Vec<PathBuf>,
    missing: BTreeSet<String>,
}

impl<'a> Gatherer<'a> {
    fn new(image: &'a Image, folders: Vec<PathBuf>) -> Self {
        let (names, waiting, candidates, files, missing) = Default::default();
        let memory = image.headers().collect();
        let mut gatherer = Self {
            memory,
            folders,
            names,
            waiting,
            candidates,
            has_computed_include: false,
            files,
            missing,
        };
        for (name, _) in image.headers() {
            gatherer.in_memory(name);
        }
        gatherer
    }

    fn finish(&mut self) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        loop {
            if let Some((name, shown, text, origin)) = self.waiting.pop() {
                headers.insert(name, self.adapt(&shown, &text, &origin));
            } else if self.has_computed_include
                && let Some((spelling, origin)) = self.candidates.pop()
            {
                let found = self.find(&spelling, true, &origin);
                if let Some(name) = found.filter(|name| *name != spelling && is_safe(&spelling)) {
                    headers.entry(spelling).or_insert(format!("#include \"{name}\"\n"));
                }
            } else {
                return headers;
            }
        }
    }

    /// `text` under the name `shown`, with each include naming the header that it resolves to.
    fn adapt(&mut self, shown: &str, text: &str, origin: &Origin) -> String {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let shown = shown.replace('\\', "\\\\").replace('"', "\\\"").replace(['\r', '\n'], " ");
        let mut adapted = format!("#line 1 \"{shown}\"\n");
        let mut copied = 0;
        for line in lex::lines(&text).iter().filter(|line| line[0].is("#")) {
            for index in 2..line.len() {
                let is_include = index == 2 && line[1].is("include");
                let is_test = at(line, index - 2) == "__has_include";
                let Some((spelling, quoted, span)) = lex::header_name(&line[index..]) else {
                    self.has_computed_include |= is_include;
                    continue;
                };
                if !is_include && !is_test {
                    self.candidates
                        .extend(line[1].is("define").then(|| (spelling, origin.clone())));
                } else if span.start >= copied
                    && let Some(name) = self.find(&spelling, quoted, origin)
                {
                    _ = write!(adapted, "{}\"{name}\"", &text[copied..span.start]);
                    copied = span.end;
                } else {
                    self.missing.insert(spelling);
                }
            }
        }
        // The second newline ends a last line that has a backslash.
        adapted + &text[copied..] + "\n\n"
    }

    fn find(&mut self, spelling: &str, quoted: bool, from: &Origin) -> Option<String> {
        let (sibling, folder) = match from {
            Origin::Memory(name) if quoted => (Some(beside(name, spelling)), None),
            Origin::Disk(path) if quoted => (None, path.parent()),
            _ => (None, None),
        };
        let found = sibling.and_then(|name| self.in_memory(&name));
        found.or_else(|| self.in_memory(spelling)).or_else(|| {
            let folders = folder.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
            let absolute = Some(PathBuf::from(spelling)).filter(|path| path.is_absolute());
            let mut paths = folders.map(|folder| folder.join(spelling)).chain(absolute);
            let path = paths.find(|path| path.is_file())?;
            self.on_disk(&path)
        })
    }

    fn in_memory(&mut self, name: &str) -> Option<String> {
        let text = *self.memory.get(name)?;
        let origin = Origin::Memory(name.to_owned());
        let known = self.names.get(&origin).cloned();
        known.or_else(|| Some(self.add(is_safe(name).then_some(name), name, text, origin)))
    }

    fn on_disk(&mut self, path: &Path) -> Option<String> {
        let real = path.canonicalize().ok()?;
        self.names.get(&Origin::disk(&real)).cloned().or_else(|| {
            let bytes = std::fs::read(&real).ok()?;
            self.files.push(real.clone());
            let text = String::from_utf8_lossy(&bytes);
            Some(self.add(None, &real.to_string_lossy(), &text, Origin::disk(&real)))
        })
    }

    fn add(&mut self, name: Option<&str>, shown: &str, text: &str, origin: Origin) -> String {
        let name = name.map_or_else(|| format!("se_header_{}.h", self.names.len()), str::to_owned);
        self.names.insert(origin.clone(), name.clone());
        self.waiting.push((name.clone(), shown.to_owned(), text.to_owned(), origin));
        name
    }
}

/// What `spelling` names when it is relative to the in-memory header `from`.
fn beside(from: &str, spelling: &str) -> String {
    let mut parts: Vec<_> = from.split('/').collect();
    parts.pop();
    for part in spelling.split('/').filter(|part| *part != ".") {
        if part != ".." || parts.pop().is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// Compilers write headers to files, so a name must stay inside their folder.
fn is_safe(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+./".contains(&byte);
    name.bytes().all(plain)
        && !name.is_empty()
        && !name.ends_with('/')
        && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}
