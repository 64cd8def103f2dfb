//! The arguments that choose a dataset's files and lay them out.

use shardpack_audit::TreeOptions;

#[derive(clap::Args)]
pub(super) struct TreeArgs {
    /// Lay the files out as SPLIT/CLASS/NAME, by the splits and labels that they have now
    #[arg(long)]
    by_label: bool,
    /// Only the samples that have this class, as a label or as an object; repeatable
    #[arg(long = "class", value_name = "NAME")]
    classes: Vec<String>,
}

impl TreeArgs {
    pub(super) fn options(self, split: Option<String>) -> TreeOptions {
        let mut options = TreeOptions::default();
        options.split = split;
        options.classes = self.classes;
        options.by_label = self.by_label;
        options
    }
}
