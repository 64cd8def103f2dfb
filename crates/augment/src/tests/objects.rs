use serde_json::{Value, json};
use shardpack_codec::{Format, Rewrite, ValueData, probe};
use shardpack_objects::{Object, Objects, Rle, Segmentation};

use super::kernels::any_step;
use super::*;
use crate::{Input, NoHost, Rendered, Times, View};

const SIZE: [u32; 2] = [20, 30];

/// An object with two keypoints, which are each other's twins.
fn object(bbox: [f32; 4], label: u32) -> Object {
    let [left, top, right, bottom] = bbox;
    Object {
        bbox,
        label,
        area: (right - left) * (bottom - top) / 2.0,
        keypoints: vec![[left + 1.0, top + 1.0, 2.0], [0.0; 3]],
        ..Object::default()
    }
}

fn objects(items: Vec<Object>) -> Objects {
    Objects {
        size: SIZE,
        items,
        mirrored_keypoints: [1, 0].into(),
        ..Objects::default()
    }
}

fn two_objects() -> Objects {
    objects(vec![
        object([2.0, 4.0, 12.0, 10.0], 0),
        object([24.0, 14.0, 28.0, 18.0], 1),
    ])
}

fn image(orientation: u8) -> Vec<u8> {
    let file = ppm(20, 30, &noise(20 * 30 * 3, 1));
    let mut info = probe(&file).unwrap();
    info.orientation = orientation;
    let as_png = Rewrite {
        format: Some(Format::Png),
        ..Rewrite::default()
    };
    as_png.image(&file, &info).unwrap().unwrap()
}

fn input<'a>(image: &'a [u8], objects: &'a Objects) -> Input<'a> {
    Input {
        image,
        masks: &[],
        objects: Some(objects),
        bucket: None,
        seed: 0,
        cache: None,
        entry_points: Default::default(),
    }
}

/// The view's image is just its size.
fn view(steps: Value, input: Input) -> Result<View<crate::Outcome<[u32; 2]>>, Error> {
    let transforms: Vec<Transform> = serde_json::from_value(steps).unwrap();
    let settings = Settings {
        exif: true,
        instance_masks: true,
        ..Settings::default()
    };
    let size = &mut |_, image: &Rendered| image.shape().size;
    let program = Program::new(&transforms, settings)?;
    let mut views = program.run(input, &NoHost, &mut Times::default(), size)?;
    Ok(views.remove(0))
}

fn moved(steps: Value, objects: &Objects) -> Objects {
    let view = view(steps, input(&image(1), objects));
    view.unwrap().objects.unwrap()
}

/// An object whose mask is a random part of its box, and that mask as a file.
fn masked_object(label: u32, random: &mut Random) -> (Object, Vec<u8>) {
    let [rows, columns] = SIZE.map(|length| {
        let start = random.up_to(length - 1);
        start..start + 1 + random.up_to(length - start - 1)
    });
    let density = *random.choose(&[0.3, 0.9, 1.0]);
    let mut pixels = vec![0; (SIZE[0] * SIZE[1]) as usize];
    let mut counts = vec![0];
    for x in 0..SIZE[1] {
        for y in 0..SIZE[0] {
            let is_set = rows.contains(&y) && columns.contains(&x) && random.chance(density);
            pixels[(y * SIZE[1] + x) as usize] = u8::from(is_set);
            if is_set != (counts.len() % 2 == 0) {
                counts.push(0);
            }
            *counts.last_mut().unwrap() += 1;
        }
    }
    let bbox = [columns.start, rows.start, columns.end, rows.end].map(|side| side as f32);
    let object = Object {
        segmentation: Some(Segmentation::Rle(Rle { size: SIZE, counts })),
        ..object(bbox, label)
    };
    (object, [b"P5 30 20 255\n", &pixels[..]].concat())
}

#[test]
fn under_any_recipe_instance_masks_are_what_mask_fields_become_and_stay_in_their_boxes() {
    let images: Vec<_> = (1..=8).map(image).collect();
    let mut compared = 0;
    for seed in 0..1500 {
        let mut random = Random(seed);
        let steps: Vec<Value> = (0..random.up_to(4))
            .map(|_| any_step(&mut random))
            .collect();
        let (items, files): (Vec<_>, Vec<_>) = (0..3)
            .map(|label| masked_object(label, &mut random))
            .unzip();
        let objects = objects(items);
        let files: Vec<&[u8]> = files.iter().map(Vec::as_slice).collect();
        let input = Input {
            masks: &files,
            bucket: random.chance(0.3).then_some([16, 40]),
            seed,
            ..input(random.choose(&images).as_slice(), &objects)
        };
        let view = match view(json!(steps), input) {
            Err(Error::BadStep { .. }) => continue,
            view => view.unwrap(),
        };
        let after = view.objects.unwrap();
        assert!(matches!(view.image, crate::Outcome::Image(size) if size == after.size));
        let [height, width] = after.size.map(|length| length as usize);
        let bitmaps = after.bitmaps.unwrap();
        assert_eq!(bitmaps.len(), after.items.len() * height * width);
        // Each further step may enlarge the half pixel by which a mask is rounded.
        let is_short = steps.len() + usize::from(input.bucket.is_some()) < 2;
        let is_short = is_short && !json!(steps).to_string().contains("Augment");
        for (object, bitmap) in after.items.iter().zip(bitmaps.chunks(height * width)) {
            let field = &view.masks[object.label as usize].data;
            assert!(
                *field == ValueData::U8(bitmap.to_vec()),
                "{seed}: {steps:?}"
            );
            let [left, top, right, bottom] = object.bbox;
            for at in (0..bitmap.len()).filter(|&at| is_short && bitmap[at] == 1) {
                let [y, x] = [at / width, at % width].map(|pixel| pixel as f32 + 0.5);
                let outside = (left - x).max(x - right).max(top - y).max(y - bottom);
                assert!(outside < 0.1, "{seed}: {steps:?}");
            }
            compared += 1;
        }
    }
    assert!(compared > 2000, "{compared}");
}

#[test]
fn a_crop_cuts_boxes_and_areas_hides_keypoints_and_drops_what_it_removes() {
    let crop =
        json!({"name": "Pad", "padding": [-7, 0, -6, 0], "fill": [], "padding_mode": "constant"});
    let after = moved(json!([crop]), &two_objects());
    let wanted = Object {
        bbox: [0.0, 4.0, 5.0, 10.0],
        area: 15.0,
        keypoints: vec![[0.0; 3]; 2],
        ..Object::default()
    };
    assert_eq!((after.size, after.items), ([20, 17], vec![wanted]));
}

#[test]
fn keypoints_change_sides_in_a_mirror_image_and_not_in_a_turn() {
    let across = json!({"name": "RandomHorizontalFlip", "p": 1});
    let down = json!({"name": "RandomVerticalFlip", "p": 1});
    let before = two_objects();
    let keypoints = |steps| moved(steps, &before).items.remove(0).keypoints;
    assert_eq!(keypoints(json!([across])), [[0.0; 3], [27.0, 5.0, 2.0]]);
    assert_eq!(
        keypoints(json!([across, down])),
        [[27.0, 15.0, 2.0], [0.0; 3]]
    );
    for orientation in 1..=8 {
        let view = view(json!([]), input(&image(orientation), &before)).unwrap();
        let is_swapped = view.objects.unwrap().items[0].keypoints[0] == [0.0; 3];
        assert_eq!(is_swapped, [2, 4, 5, 7].contains(&orientation));
    }
}

#[test]
fn a_bucket_is_covered_and_cropped_at_the_centre() {
    let (image, before) = (image(1), two_objects());
    let input = Input {
        bucket: Some([40, 40]),
        ..input(&image, &before)
    };
    let view = view(json!([]), input).unwrap();
    let after = view.objects.unwrap();
    assert_eq!((after.size, view.applied.crop), ([40, 40], [0, 5, 20, 20]));
    assert_eq!(after.items[0].bbox, [0.0, 8.0, 14.0, 20.0]);
    assert_eq!(after.items[0].area, 14.0 * 12.0 / 2.0);
}

#[test]
fn objects_must_fit_the_stored_image() {
    let upright = Objects {
        size: [30, 20],
        ..two_objects()
    };
    let error = view(json!([]), input(&image(6), &upright)).unwrap_err();
    assert!(error.to_string().contains("20x30, but its image is 30x20"));
}

#[test]
fn an_iou_crop_that_cannot_succeed_leaves_the_image() {
    let crop = json!([{"name": "RandomIoUCrop", "min_scale": 0.3, "max_scale": 1, "min_aspect_ratio": 0.5,
                       "max_aspect_ratio": 2, "sampler_options": [0.99], "trials": 40}]);
    assert_eq!(moved(crop.clone(), &two_objects()).size, SIZE);
    assert_eq!(moved(crop, &objects(Vec::new())).size, SIZE);
}
