"""Writes a few valid inputs for each fuzz target into a folder, for the fuzzer to start from."""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

from support.annotated import voc_xml
from support.image_kinds import FOR_PILLOW, KINDS
from support.images import encode

GOLDEN = Path(__file__).parent.parent / "format-spec" / "golden"
SEAL_BYTES, HEAD_BYTES = 84, 384
COCO = {
    "images": [{"id": 1, "file_name": "1.jpg"}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4]}],
    "categories": [{"id": 3, "name": "cat"}],
}
ANNOTATED = [
    {
        "image": {"id": 1, "height": 6, "width": 8},
        "annotations": [
            {
                "id": 1,
                "category_id": 3,
                "bbox": [1, 2, 3, 4],
                "area": 6,
                "segmentation": [[1, 2, 4, 2, 4, 6.5]],
            },
            {"category_id": "a", "iscrowd": 1, "segmentation": {"size": [6, 8], "counts": [7, 20, 21]}},
            {"category_id": 3, "segmentation": {"size": [6, 8], "counts": "7d0e0"}},
        ],
        "keypoints": [{"id": 1, "category_id": 3, "keypoints": [1, 2, 2, 0, 0, 0]}],
    },
    {"objects": {"bbox": [[1, 2, 3, 4]], "category": [0]}},
]


def jpegs_with_entry_points() -> list[bytes]:
    """Only a file of some kilobytes has them. Noise makes one with few pixels."""
    return [encode("JPEG", size=(96, 72), quality=95, subsampling=kind) for kind in (0, 1, 2)]


def tar(mode: str, form: int) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode, format=form) as archive:
        for name in ("top/cat/1.jpg", "top/cat/1.cls", f"top/{'long' * 20}/{'name' * 9}.png"):
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(b"1"))
        member = tarfile.TarInfo("top/link.jpg")
        member.type, member.linkname = tarfile.SYMTYPE, "cat/1.jpg"
        archive.addfile(member)
    return file.getvalue()


def zipped(method: int) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("cat/1.jpg", b"1" * 40)
        archive.writestr("dog/", b"")
    return file.getvalue()


def index(path: Path) -> bytes:
    """The target takes a head of one size, so it is padded to that."""
    segment = json.loads(path.with_name("manifest.json").read_bytes())["splits"]["train"]["segments"][0]
    content, head_bytes = path.read_bytes(), segment["index"]["head_bytes"]
    return content[:head_bytes].ljust(HEAD_BYTES, b"\0") + content[head_bytes:]


def seeds() -> dict[str, list[bytes]]:
    tars = [tar("w", form) for form in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)]
    return {
        "manifest": [path.read_bytes()[:-SEAL_BYTES] for path in GOLDEN.glob("*/manifest.json")],
        "index": [index(path) for path in GOLDEN.glob("*/train-g1.index")],
        "shard": tars + [path.read_bytes() for path in GOLDEN.glob("*/train-00000[01].t*")],
        "image": [make() for make in (KINDS | FOR_PILLOW).values()] + jpegs_with_entry_points(),
        "table": [
            b'\0id,label,age,split\n1,cat,"3,5",train\n2.jpg,"a|b",4,val\ndog/3.png,dog,5,train\n',
            b"\0cat/1.jpg 0\ncat/2.jpg 1\n3.png 2.0\n",
            b'\1[{"path": "1", "label": ["a"]}, {"path": "2", "label": []}, {"path": "3", "label": 1}]',
            b"\x020\t1.0\t2\tcat/1.jpg\n1\t0\tcat/2.jpg\n2\t1\t3.png\n",
            b"\3cat/1.jpg\n# none\n",
            b"\4dog\ncat a small one\n",
        ],
        "layout": [
            b"\0" + json.dumps(COCO).encode(),
            b"\1train: [images/train]\nnames:\n  0: cat\n",
            b"\x021.jpg\tn01\t1\t2\n2.jpg\tn02\n",
            b"\x033.0\n",
            b'\4<annotations><image name="1.jpg" width="4" height="3">'
            b'<box label="a" xtl="1" ytl="1" xbr="2" ybr="2" rotation="5"/>'
            b'<mask label="a" rle="0, 2" left="1" top="1" width="2"/></image></annotations>',
            b'\5{"classes": ["a"], "labels": {"1": 0, "2": [{"label": 0, "bounding_box": [0, 0, 1, 1]}]}}',
            b'\5[{"data": {"image": "1.jpg"}, "annotations": [{"result": [{"from_name": "l", '
            b'"original_width": 4, "original_height": 3, "value": {"rle": [0, 0, 0, 48, 57, 27]}}]}]}]',
            b"\6filename,class,xmin,ymin,xmax,ymax\n1.jpg,a,1,1,2,2\n",
            b"\7train = data/train.txt\nvalid = .\n",
            b"\x08cat\ndog\n",
        ],
        "objects": [
            *(b"\0" + json.dumps(document).encode() for document in ANNOTATED),
            b"\1" + voc_xml((6, 8), [("cat", [1, 2, 3, 4.5])]).encode(),
            b"\x020 .5 .5 .2 .2\n1 0 0 1 0 .5 1\n",
            b"\x020 .5 .5 .2 .2 .1 .1 2 0 0 0\n",
        ],
        "archive": [
            *tars,
            tar("w:gz", tarfile.PAX_FORMAT),
            zipped(zipfile.ZIP_STORED),
            zipped(zipfile.ZIP_DEFLATED),
        ],
        "location": [
            b"s3://bucket/a/b\n[default]\nregion = x\naws_access_key_id=a\naws_secret_access_key=b\n",
            b"az://box/a?sig=x\nAccountName=a;AccountKey=YQ==;BlobEndpoint=http://127.0.0.1:1/a",
            b"abfss://box@account.dfs.core.windows.net/a",
            b"http://user:word@127.0.0.1:1/a%20b?c",
            b"gs://bucket/a",
            b"1.5 GiB",
        ],
    }


for target, inputs in seeds().items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / f"seed{number}").write_bytes(content)
