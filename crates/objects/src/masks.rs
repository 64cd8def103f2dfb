//! From stored instance masks to run lengths and pixels.

use shardpack_runtime::Result;
use shardpack_runtime::memory::check_available;

use crate::object::{Objects, Rle, Segmentation};
use crate::{polygon, rle};

impl Segmentation {
    /// Its pixels on an image of this height and width, which are those that `pycocotools` gives.
    /// Run lengths of another size are resized by nearest neighbour.
    pub fn to_rle(&self, size: [u32; 2]) -> Rle {
        match self {
            Self::Rle(rle) if rle.size == size => rle.clone(),
            Self::Rle(rle) => rle.resized(size),
            Self::Polygons(polygons) => {
                let mut inside = Vec::new();
                for polygon in polygons {
                    polygon::add_inside(polygon, size, &mut inside);
                }
                if polygons.len() > 1 {
                    inside.sort_by_key(|run| run.start);
                }
                Rle::from_ones(size, &inside)
            }
        }
    }
}

impl Objects {
    /// Fills [`Self::bitmaps`]. An object with no segmentation gets zeros. Fails if there is not
    /// enough memory for them.
    pub fn draw_masks(&mut self) -> Result<()> {
        let pixels = rle::pixels(self.size);
        let bytes = pixels.saturating_mul(self.items.len() as u64);
        check_available(bytes)?;
        let mut bitmaps = vec![0; bytes as usize];
        let each = bitmaps.chunks_exact_mut(pixels.max(1) as usize);
        for (object, bitmap) in self.items.iter().zip(each) {
            if let Some(segmentation) = &object.segmentation {
                segmentation.to_rle(self.size).draw(bitmap);
            }
        }
        self.bitmaps = Some(bitmaps);
        Ok(())
    }
}
