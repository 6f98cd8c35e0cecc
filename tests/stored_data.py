"""The data of the runs in tests/stored. It is made by integer arithmetic alone, so that its bytes never change."""

import wave

import numpy as np


def write_pictures(root):
    for number in range(96):
        kind, cells = number // 4, np.arange(64)
        pixels = (cells * (kind + 3) * 37 + kind * kind) % 200 + (cells * number) % 41
        (root / f"kind{kind}").mkdir(parents=True, exist_ok=True)
        (root / f"kind{kind}/{number}.pgm").write_bytes(b"P5 8 8 255 " + bytes(pixels.tolist()))


def write_voices(root):
    for number in range(96):
        speaker, time = number // 4, np.arange(4000 + 200 * (number % 4))
        samples = (time * (speaker + 5) * 53) % 8000 - 4000 + (time * time * (number + 7)) % 2003 - 1001
        (root / f"speaker{speaker}").mkdir(parents=True, exist_ok=True)
        with wave.open(str(root / f"speaker{speaker}/{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())


def write_vectors(path):
    item, feature = np.arange(192)[:, None], np.arange(10)
    y = item[:, 0] // 6
    x = ((y[:, None] + 2) ** 2 * (feature + 3) ** 2) % 61 + (item * item * (feature + 5)) % 29
    np.savez(path, x=x.astype(np.float32), y=y, superclass=y % 4)


def write_all(home):
    write_pictures(home / "pictures")
    write_voices(home / "voices")
    write_vectors(home / "vectors.npz")


def write_messy_table(path):
    """For `pictures`: with recordings, boxes, a copy, the label -1, two spellings and a label under two categories."""
    lines = ["path,label,category,recording,x1,y1,x2,y2"]
    for number in range(96):
        kind = number // 4
        label = {0: "-1", 1: "Kind2"}.get(kind, f"kind{kind}")
        lines.append(f"pictures/kind{kind}/{number}.pgm,{label},{'ab'[number < 22]},{number % 2},1,1,6,7")
    (path.parent / "copy.pgm").write_bytes((path.parent / "pictures/kind9/36.pgm").read_bytes())
    path.write_text("\n".join([*lines, "copy.pgm,kind9,a,0,1,1,6,7"]))
