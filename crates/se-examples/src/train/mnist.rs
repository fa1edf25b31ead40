//! Reading a folder of files in MNIST's format, which is called IDX.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;

use super::data::Examples;
use super::{Dataset, Shape};

/// The third byte of a file whose elements are unsigned bytes.
const UNSIGNED_BYTES: u8 = 8;
/// Two poolings must leave a pixel. The upper limit only catches a damaged header.
const SIDES: std::ops::RangeInclusive<usize> = 4..=1024;

impl Dataset {
    /// Reads the `train` and `t10k` images and labels, each plain or compressed with gzip. The
    /// classes are those up to the greatest label.
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let (training, size) = examples(folder, "train")?;
        let (held_out, other) = examples(folder, "t10k")?;
        ensure!(
            size == other,
            "in {}, the train images have {size:?} pixels, but the t10k images {other:?}",
            folder.display()
        );
        let greatest = training.labels.iter().chain(&held_out.labels).max();
        let classes = greatest.map_or(0, |&label| usize::from(label) + 1).max(2);
        Ok(Self { shape: Shape { height: size[0], width: size[1], classes }, training, held_out })
    }
}

fn examples(folder: &Path, set: &str) -> Result<(Examples, [usize; 2])> {
    let paths = [find(folder, set, "images", 3)?, find(folder, set, "labels", 1)?];
    let [images, labels] = paths.each_ref().map(|path| path.display());
    let ([count, height, width], pixels) =
        read(&paths[0]).with_context(|| format!("cannot read {images}"))?;
    let ([labelled], classes) = read(&paths[1]).with_context(|| format!("cannot read {labels}"))?;
    ensure!(count == labelled, "{images} has {count} images, but {labels} has {labelled} labels");
    ensure!(count > 0, "{images} has no image");
    ensure!(
        SIDES.contains(&height) && SIDES.contains(&width),
        "the images of {images} have {height} × {width} pixels, but a side must be within {SIDES:?}"
    );
    Ok((Examples { pixels, labels: classes }, [height, width]))
}

/// Some archives unpack each file into a folder of its name, and torchvision keeps them in
/// `MNIST/raw`.
fn find(folder: &Path, set: &str, what: &str, dimensions: usize) -> Result<PathBuf> {
    let names = ['-', '.'].map(|joint| format!("{set}-{what}{joint}idx{dimensions}-ubyte"));
    let places = ["", "raw", "MNIST/raw", &names[0]].map(|inner| folder.join(inner));
    let spellings = names.iter().flat_map(|name| [name.clone(), format!("{name}.gz")]);
    let mut paths = places.iter().flat_map(|place| spellings.clone().map(|name| place.join(name)));
    paths.find(|path| path.is_file()).with_context(|| {
        format!("{} has no {}, with or without .gz", folder.display(), names.join(" or "))
    })
}

/// The sizes and the elements. The contents, not the name, tell whether it is compressed.
fn read<const N: usize>(path: &Path) -> Result<([usize; N], Vec<u8>)> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    crate::text_file::refuse_lfs_pointer(start)?;
    let mut reader: Box<dyn Read> = match start.starts_with(b"\x1f\x8b") {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    // Memory grows with what is really there, whatever the header says.
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        match reader.by_ref().take(count).read_to_end(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("it is truncated"),
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                bail!("it is damaged: {error}")
            }
            read => Ok(read.map(|_| bytes)?),
        }
    };
    let header = take(4 + 4 * N as u64)?;
    match header[..] {
        [0, 0, UNSIGNED_BYTES, has, ..] if usize::from(has) != N => {
            bail!("it has {has} dimensions, not {N}; are the images and the labels swapped?")
        }
        [0, 0, UNSIGNED_BYTES, ..] | [] | [0] | [0, 0] => {}
        [0, 0, code @ 9..=14, ..] => bail!("its elements have the type {code}, not bytes (8)"),
        _ => bail!("it is not in MNIST's format: it begins with \"{}\"", header.escape_ascii()),
    }
    ensure!(header.len() == 4 + 4 * N, "it is truncated: it has only {} bytes", header.len());
    let words = header.as_chunks().0;
    let sizes: [usize; N] = std::array::from_fn(|at| u32::from_be_bytes(words[1 + at]) as usize);
    let needed = sizes.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
    let elements = take(needed.saturating_add(1))?;
    let has = elements.len() as u64;
    ensure!(has >= needed, "it is truncated: its sizes {sizes:?} need {needed} bytes, not {has}");
    ensure!(has == needed, "it is damaged: it has more than the {needed} bytes of {sizes:?}");
    Ok((sizes, elements))
}
