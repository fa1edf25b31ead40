//! A page of the manual, as far as its tests read Markdown: blocks, links, headings and code spans.

use std::fs;

use crate::process::in_workspace;

pub(super) struct Page {
    /// From the root of the workspace.
    pub(super) path: String,
    /// The lines outside its blocks.
    pub(super) prose: String,
    pub(super) blocks: Vec<Block>,
}

pub(super) struct Block {
    /// What follows the opening fence, such as `rust,no_run`.
    pub(super) info: String,
    pub(super) text: String,
}

impl Block {
    pub(super) fn language(&self) -> &str {
        self.info.split([',', ' ']).next().unwrap_or_default()
    }
}

impl Page {
    pub(super) fn new(path: &str, text: &str) -> Self {
        let (mut prose, mut blocks, mut open) = (String::new(), Vec::new(), None::<Block>);
        for line in text.lines() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(info), None) => open = Some(Block { info: info.into(), text: String::new() }),
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (None, Some(block)) => block.text.extend([line, "\n"]),
                (None, None) => prose.extend([line, "\n"]),
            }
        }
        assert!(open.is_none(), "{path} ends within a block");
        Self { path: path.into(), prose, blocks }
    }

    pub(super) fn read(path: &str) -> Option<Self> {
        Some(Self::new(path, &fs::read_to_string(in_workspace(path)).ok()?))
    }

    /// The README, and then every page under `docs`.
    pub(super) fn all() -> Vec<Self> {
        let files = fs::read_dir(in_workspace("docs")).unwrap();
        let paths = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let paths = ["README.md".to_owned()].into_iter().chain(paths);
        paths.filter(|path| path.ends_with(".md")).map(|path| Self::read(&path).unwrap()).collect()
    }

    /// What stands between backticks.
    pub(super) fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split("``").step_by(2).flat_map(|text| text.split('`').skip(1).step_by(2))
    }

    /// The target of each link and picture.
    pub(super) fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next())
    }

    /// Whether a heading has this anchor, by GitHub's rule.
    pub(super) fn has_anchor(&self, anchor: &str) -> bool {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
        headings.map(|line| line.trim_start_matches('#').trim()).any(|heading| {
            heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).eq(anchor.chars())
        })
    }
}
