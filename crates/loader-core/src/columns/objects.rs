//! Objects as a column: boxes and classes, and what else is asked for.

use std::sync::Arc;

use shardpack_objects::Objects;
use shardpack_reader_core::{DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::extras::ObjectParts;
use crate::mix::{Classes, Mix};

pub(crate) struct ObjectColumn {
    pub(crate) parts: ObjectParts,
    classes: Classes,
}

impl ObjectColumn {
    /// Fails if no dataset has objects.
    pub(crate) fn new(mix: &Mix, parts: ObjectParts) -> Result<Self> {
        let classes = mix.object_classes()?;
        if classes.names.is_empty() {
            let location = mix.datasets()[0].catalog().store().to_string();
            return Err(Error::usage("it has no objects")
                .at(location)
                .remedy("pack it with its COCO, VOC or YOLO annotations, or leave out objects="));
        }
        Ok(Self { parts, classes })
    }

    /// A sample's objects on its stored image.
    pub(crate) fn read(&self, sample: &Sample, source: usize) -> Result<Objects> {
        let mut objects = sample.objects()?;
        if !self.parts.keypoints {
            objects.mirrored_keypoints = Arc::default();
        }
        for object in &mut objects.items {
            object.label = self.classes.label(source, object.label);
            if !self.parts.keypoints {
                object.keypoints.clear();
            }
            if !self.parts.masks {
                object.segmentation = None;
            }
        }
        Ok(objects)
    }
}
