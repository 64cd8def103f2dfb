use std::fs;

use shardpack_audit::{ClassFilter, inspect, open_any, write_html};
use tempfile::TempDir;

use crate::fixtures::{golden, store};

#[test]
fn the_page_has_the_findings_and_a_picture_of_each_sample() {
    let opened = open_any(&store(golden("tar")), &()).unwrap();
    let inspection = inspect(&opened.catalog, None).unwrap();
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("report.html");
    write_html(&opened, &inspection, &ClassFilter::default(), out.as_ref()).unwrap();
    let page = fs::read_to_string(out).unwrap();
    assert!(page.contains("<title>tar</title>"));
    assert!(page.contains("<b>exif-rotation</b> 1"));
    assert_eq!(page.matches("<img ").count(), 9);
}
