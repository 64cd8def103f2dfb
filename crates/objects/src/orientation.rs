//! Takes objects that were drawn on the upright image to the image as it is stored.

use crate::annotations::Image;
use crate::object::{Object, Rle, Segmentation};

/// The image's orientation is one of those that swap its sides.
pub(crate) fn to_stored(object: &mut Object, image: Image, mirrored_keypoints: &[usize]) {
    let [height, width] = image.size.map(f64::from);
    let reverses_x = matches!(image.orientation, 7 | 8);
    let reverses_y = matches!(image.orientation, 6 | 7);
    let stored = |[x, y]: [f64; 2]| {
        let stored_x = if reverses_x { width - y } else { y };
        let stored_y = if reverses_y { height - x } else { x };
        [stored_x, stored_y]
    };
    let stored_f32 = |x: f32, y: f32| stored([x.into(), y.into()]).map(|number| number as f32);

    let [left, top, right, bottom] = object.bbox;
    let [left, top] = stored_f32(left, top);
    let [right, bottom] = stored_f32(right, bottom);
    object.bbox = [left, top, right, bottom];
    if reverses_x {
        object.bbox.swap(0, 2);
    }
    if reverses_y {
        object.bbox.swap(1, 3);
    }

    for [x, y, visibility] in &mut object.keypoints {
        if *visibility != 0.0 {
            [*x, *y] = stored_f32(*x, *y);
        }
    }
    let is_mirrored = reverses_x == reverses_y;
    if is_mirrored && !object.keypoints.is_empty() {
        let opposites = mirrored_keypoints.iter().map(|&at| object.keypoints[at]);
        object.keypoints = opposites.collect();
    }

    match &mut object.segmentation {
        Some(Segmentation::Polygons(polygons)) => {
            for polygon in polygons {
                for corner in polygon.as_chunks_mut().0 {
                    *corner = stored(*corner);
                }
            }
        }
        Some(Segmentation::Rle(rle)) => *rle = turned(rle, reverses_x, reverses_y),
        None => {}
    }
}

fn turned(upright: &Rle, reverses_x: bool, reverses_y: bool) -> Rle {
    let [width, height] = upright.size.map(|length| length as usize);
    let mut bitmap = vec![0; width * height];
    upright.draw(&mut bitmap);
    Rle::from_pixels([upright.size[1], upright.size[0]], |row, column| {
        let upright_row = if reverses_x {
            width - 1 - column
        } else {
            column
        };
        let upright_column = if reverses_y { height - 1 - row } else { row };
        bitmap[upright_row * height + upright_column] == 1
    })
}
