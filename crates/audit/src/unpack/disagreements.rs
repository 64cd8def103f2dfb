//! Where the files that come back no longer agree with the dataset, or are not those that were
//! packed.

use shardpack_format::manifest::{Edit, Input};
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::Result;
use shardpack_source::{Warning, examples, new_warning};

use super::sources::packed_sources;
use super::tree::FileTree;

/// The options that give samples other labels than their source has, when `convert` takes them.
const LABEL_OPTIONS: [&str; 3] = ["labels", "label_regex", "split_labels"];

/// `rewritten` counts the tree's files that differ from those that were packed.
pub(super) fn warnings(tree: &FileTree, rewritten: u64) -> Result<Vec<Warning>> {
    let (kept, not_kept): (Vec<_>, Vec<_>) = tree.inputs().partition(|it| it.kept.is_some());
    let way_out = format!("{} writes the current ones", export_command(tree)?);
    let mut warnings = Vec::new();
    let mut warn = |code, message| warnings.push(new_warning(code, message));
    if rewritten > 0 {
        let message = format!(
            "{rewritten} of the files are not the originals, as they were rewritten when they were \
             packed; only the source has those"
        );
        warn("rewritten", message);
    }
    if tree.options().by_label {
        if !kept.is_empty() && has_objects(tree)? {
            let message = format!(
                "{} did not come back, since the images have other paths by label; unpack without \
                 --by-label to have the annotations with them",
                paths(&kept)
            );
            warn("kept-left-out", message);
        }
        return Ok(warnings);
    }

    let relabelled = relabelled_keys(tree)?;
    let by_label = "unpack with --by-label to sort the files by their current labels";
    if !relabelled.is_empty() {
        let message = format!(
            "{} of the samples were relabelled, and their folders or tables still give the old \
             labels: {}; {by_label}, or see `export DATASET labels.csv`",
            relabelled.len(),
            examples(&relabelled)
        );
        warn("old-labels", message);
    } else if was_relabelled_by_convert(tree) {
        let message = format!(
            "`convert` gave the samples new labels, and their folders may still give the old ones; \
             {by_label}"
        );
        warn("old-labels", message);
    }
    if !not_kept.is_empty() {
        let message = format!(
            "the dataset has no copy of {}; `pack SOURCE DATASET --sync` adds one, and with no \
             source at hand, {} writes the labels",
            paths(&not_kept),
            export_command(tree)?
        );
        warn("not-kept", message);
    }
    if kept.is_empty() {
        return Ok(warnings);
    }

    let shadowed = shadowed_inputs(tree, &kept);
    if !shadowed.is_empty() {
        let message = format!(
            "`convert` has merged several files of one name, and only the last came back; copy the \
             others from the dataset's folder: {}",
            examples(&shadowed)
        );
        warn("kept-left-out", message);
    }
    let kept = paths(&kept);
    let dropped = Vec::from_iter(edits(tree).filter(|(_, edit)| edit.classes.is_none()));
    if !dropped.is_empty() {
        let message = format!(
            "{kept} came back as packed, and may still name {} dropped samples: {}; {way_out}",
            dropped.len(),
            examples(dropped.iter().map(|(_, edit)| &edit.key))
        );
        warn("kept-outdated", message);
    }
    if rewritten > 0 && was_resized(tree) && has_objects(tree)? {
        let message = format!(
            "{kept} came back as packed, and any sizes and coordinates there are from before \
             --max-side; {way_out}"
        );
        warn("kept-outdated", message);
    }
    if !tree.options().classes.is_empty() {
        let message = format!(
            "{kept} came back whole, and may name samples that --class leaves out; unpack without \
             --class to have them all"
        );
        warn("kept-outdated", message);
    }
    Ok(warnings)
}

fn paths(inputs: &[&Input]) -> String {
    examples(inputs.iter().map(|input| &input.path))
}

/// The kept files that one run has under the same path as one of these, with other bytes.
fn shadowed_inputs(tree: &FileTree, restored: &[&Input]) -> Vec<String> {
    let mut shadowed = Vec::new();
    for run in &tree.catalog().manifest().generations {
        for input in &run.inputs {
            let takes_its_place = |other: &&Input| {
                other.path == input.path && other.hash != input.hash && run.inputs.contains(other)
            };
            if let Some(kept) = &input.kept
                && restored.iter().any(takes_its_place)
            {
                shadowed.push(format!("{} ({})", kept.path, input.path));
            }
        }
    }
    shadowed
}

fn has_objects(tree: &FileTree) -> Result<bool> {
    tree.catalog().appears_annotated()
}

fn export_command(tree: &FileTree) -> Result<&'static str> {
    if tree.inputs().next().is_some() && has_objects(tree)? {
        return Ok("`export DATASET OUT --to coco`");
    }
    Ok("`export DATASET labels.csv`")
}

/// The edits in the chosen splits, each with its split's chosen samples.
fn edits(tree: &FileTree) -> impl Iterator<Item = (&Dataset, &Edit)> {
    tree.catalog().manifest().edits.iter().filter_map(|edit| {
        let dataset = tree.datasets().iter().find(|it| it.split() == edit.split)?;
        Some((dataset, edit))
    })
}

/// The relabelled samples in the tree. One that came from no files has no old folder.
fn relabelled_keys(tree: &FileTree) -> Result<Vec<&str>> {
    let mut keys = Vec::new();
    for (dataset, edit) in edits(tree).filter(|(_, edit)| edit.classes.is_some()) {
        let Some(index) = dataset.find(&edit.key)? else {
            continue;
        };
        let Some(path) = dataset.source_path(index)? else {
            continue;
        };
        // The source may since have been put right too.
        let folder = path.rsplit(|&byte| byte == b'/').nth(1);
        let is_in_new_folder =
            matches!(edit.classes.as_deref(), Some([class]) if folder == Some(class.as_bytes()));
        if !is_in_new_folder {
            keys.push(edit.key.as_str());
        }
    }
    Ok(keys)
}

/// Whether a run that read the chosen splits' sources had all options of one of the sets.
fn has_run_with(tree: &FileTree, option_sets: &[&[&str]]) -> bool {
    let manifest = tree.catalog().manifest();
    let is_chosen = |split: &&str| tree.datasets().iter().any(|it| it.split() == *split);
    let mut sources = packed_sources(manifest);
    sources.retain(|source| source.splits.iter().any(is_chosen));
    for run in &manifest.generations {
        let has_all = |names: &&[&str]| names.iter().all(|name| run.options.contains_key(*name));
        let is_of_tree = sources.iter().any(|it| it.generations.contains(&run.number));
        if is_of_tree && option_sets.iter().any(has_all) {
            return true;
        }
    }
    false
}

fn was_relabelled_by_convert(tree: &FileTree) -> bool {
    let has_option = |option: &&str| has_run_with(tree, &[&["convert", option]]);
    LABEL_OPTIONS.iter().any(has_option)
}

/// `convert` does not record how its input was packed, so that may have been resized.
fn was_resized(tree: &FileTree) -> bool {
    has_run_with(tree, &[&["max_side"], &["convert"]])
}
