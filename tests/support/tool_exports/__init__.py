"""Tiny exports in the formats of five labelling tools, with what a user expects each to hold.

A builder takes an empty folder, writes one export into it and returns an `Expected`. A builder in
`UNPACKABLE` writes an export that has no image files to train on, and returns nothing.
"""

from . import cvat, fiftyone, label_studio, roboflow, ultralytics

EXPORTS = {}
UNPACKABLE = {}
for tool in (cvat, fiftyone, label_studio, roboflow, ultralytics):
    prefix = tool.__name__.rpartition(".")[2]
    EXPORTS |= {f"{prefix}-{name}": build for name, build in tool.EXPORTS.items()}
    UNPACKABLE |= {f"{prefix}-{name}": build for name, build in tool.UNPACKABLE.items()}
