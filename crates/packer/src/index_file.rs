//! Writes an index, and makes the manifest's record of it.

use shardpack_format::index::Layout;
use shardpack_format::manifest::IndexFile;
use shardpack_runtime::Result;

use crate::destination::output::{Output, Written};
use crate::destination::{NewFile, Run};

pub(crate) fn write(run: &Run, file: NewFile, layout: &Layout) -> Result<Written> {
    let target = run.prepare_one(file)?;
    let (written, ()) = run.write(&target, &|output| fill(layout, output))?;
    Ok(written)
}

/// An index's head has the checksums of all its pages.
pub(crate) fn digest(layout: &Layout) -> String {
    blake3::hash(layout.head()).to_string()
}

/// The record that an index would have at `path`. It writes nothing.
pub(crate) fn describe(path: &str, layout: &Layout) -> Result<IndexFile> {
    let mut output = Output::default();
    fill(layout, &mut output)?;
    let file = Written {
        path: path.into(),
        ..output.finish()?
    };
    Ok(record(&file, layout))
}

pub(crate) fn record(file: &Written, layout: &Layout) -> IndexFile {
    layout.record(file.path.clone(), file.bytes, file.blake3.clone())
}

fn fill(layout: &Layout, output: &mut Output) -> Result<()> {
    layout.write(|bytes| output.write(bytes))
}
