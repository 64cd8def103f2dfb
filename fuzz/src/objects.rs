//! Annotations.

use shardpack_format::Field;
use shardpack_objects::{Image, Parsers, Survey, rescale};

/// The first byte chooses the format and the orientation, and the rest is the field.
pub(crate) fn objects(data: &[u8]) {
    let Some((&choice, data)) = data.split_first() else {
        return;
    };
    let name = ["json", "xml", "txt"][usize::from(choice % 3)];
    let fields = [Field::new(name, data)];
    let image = Image {
        size: [6, 8],
        orientation: choice / 3 % 8 + 1,
    };
    let rescaled = rescale(&fields[0], image, [3, 4]);

    let mut survey = Survey::default();
    survey.add(&fields, &[]);
    let Some(table) = survey.table(&[], &[]) else {
        return;
    };
    let parsers = Parsers::new(&[(1, table)].into());
    let parser = parsers.of_generation(1);
    parser.problems(&fields, image);
    let Ok(mut objects) = parser.objects(&fields, image) else {
        return;
    };
    objects.draw_masks().unwrap();
    assert!(objects.bitmaps.iter().flatten().all(|&pixel| pixel <= 1));

    // Rescaling neither adds nor loses an object.
    if let Ok(Some(data)) = rescaled {
        let size = [3, 4];
        if let Ok(smaller) = parser.objects(&[Field::new(name, &data)], Image { size, ..image }) {
            assert_eq!(smaller.items.len(), objects.items.len());
        }
    }
}
