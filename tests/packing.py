"""Writers of the field's containers, from their descriptions."""

import io
import pickle
import struct
import tarfile

import numpy as np
from PIL import Image

MARKER = bytes.fromhex("0a23d7ce")


def picture(label, number, side=12):
    look = np.random.default_rng(label).uniform(40, 215, (12, 12, 3))
    noise = np.random.default_rng([label, number + 1]).uniform(-40, 40, (12, 12, 3))
    return Image.fromarray((look + noise).astype(np.uint8)).resize((side, side))


def encoded(image, kind="PNG"):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def record(label, image=b"", key=0):
    """`label` is a number, or a list of them."""
    values = label if isinstance(label, list) else []
    payload = struct.pack(f"<IfQQ{len(values)}f", len(values), 0 if values else label, key, 0, *values) + image
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MARKER]
    pieces = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    kinds = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MARKER + struct.pack("<I", kind << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for kind, piece in zip(kinds, pieces, strict=True)
    )


def write_recordio(folder, records):
    """From each key to its record."""
    folder.mkdir(exist_ok=True)
    offsets = np.cumsum([0, *map(len, records.values())])
    (folder / "train.rec").write_bytes(b"".join(records.values()))
    (folder / "train.idx").write_text("".join(f"{key}\t{at}\n" for key, at in zip(records, offsets, strict=False)))
    return folder


def write_faces(folder, classes=24, side=12):
    records = (record(c, encoded(picture(c, n, side))) for c in range(classes) for n in range(4))
    return write_recordio(folder, dict(enumerate(records)))


def write_bin(path, first=100, pairs=40, side=12):
    """Returns the pictures, two to a pair, and the verdicts."""
    same = [pair % 2 == 0 for pair in range(pairs)]
    images = [
        image
        for pair in range(pairs)
        for image in (picture(first + pair // 2, 0, side), picture(first + pair // 2 + (not same[pair]), 1, side))
    ]
    path.write_bytes(pickle.dumps(([encoded(image) for image in images], same), 2))
    return images, np.array(same)


def write_tar(path, members, **options):
    with tarfile.open(path, "w", **options) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path
