"""Plain messages for failures of the machine, such as a full disk or a dead worker."""

import errno
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchlab.errors import UserError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class MachineFault(UserError):
    """A failure of the machine, which does not mean that the run's settings are wrong."""


def resume_command(folder: Path) -> str:
    return shlex.join(["batchlab", "resume", str(folder)])


@contextmanager
def explain_machine_faults(folder: Path) -> Iterator[None]:
    """Turn a full disk, a lack of memory, or a dead worker or rank into a UserError that gives the way out.

    torch raises its errors wherever the run happens to be, and only their text tells them apart.
    """
    resume = f"The last checkpoint is unharmed. Resume with: {resume_command(folder)}"
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise MachineFault(f"{folder} can't be written ({error.strerror}). Make room. {resume}") from error
    except RuntimeError as error:
        if re.search("(CUDA|HIP|MPS backend|CUDA error:) out of memory|can't allocate memory", str(error)):
            raise UserError(
                f"The device ran out of memory ({str(error).partition('. ')[0]}). In training, have the model take "
                "fewer items at once, such as trainer.micro_batch_size=32: the loss still sees the whole batch. In "
                "scoring, lower evaluation.batch_size."
            ) from error
        if found := re.search(r"^DataLoader worker \(.*?\) (.*?)(?:\.|$)", str(error), re.MULTILINE):
            raise MachineFault(
                f"A loader worker {found[1]}. It may have run out of memory, or of shared memory: try fewer, with "
                f"loader.workers=1. {resume}"
            ) from error
        if re.search(r"gloo.*(Connection (closed|reset)|Broken pipe)", str(error), re.IGNORECASE | re.DOTALL):
            raise MachineFault("Another rank has stopped, so this one does too. Its output says why.") from error
        raise
