use std::fs;

use shardpack_audit::{ExportOptions, export};
use shardpack_reader_core::Catalog;
use tempfile::TempDir;

use crate::fixtures::{catalog, copy_of, store};

#[test]
fn the_table_has_a_row_for_each_sample() {
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("val.csv");
    let mut options = ExportOptions::default();
    options.split = Some("val".into());
    export(&catalog("tar"), out.as_ref(), &options, &()).unwrap();
    assert_eq!(
        fs::read_to_string(out).unwrap(),
        "key,split,label,class,width,height,format,image_bytes,source_path,shard,offset,bytes\n\
         cat/1,val,0,cat,4,2,jpg,329,val/cat/1.jpg,val-000000.tar,0,2048\n\
         dog/2,val,1,dog,5,1,png,82,val/dog/2.png,val-000000.tar,2048,3072\n"
    );
}

#[test]
fn a_file_of_the_dataset_is_never_replaced() {
    let copy = copy_of("tar");
    let catalog = Catalog::open(store(&copy)).unwrap();
    let out = copy.path().join("val-g1.index");
    let error = export(&catalog, out.as_ref(), &ExportOptions::default(), &()).unwrap_err();
    assert!(error.to_string().contains("it is a file of the dataset"));
}
