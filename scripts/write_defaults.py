"""Write conf/common.yaml from the settings that the source declares.

Hydra composes the config, and reports read stored runs, before torch is imported. So both read that file.
"""

from itertools import groupby

import yaml

from batchlab.config.schema import reference
from batchlab.options.settings import conf_folder

HEADER = """\
# The settings that go with every choice. `make settings` writes this file from the source, so don't edit it: stored
# runs are read with these defaults. To give a setting another default, set it in config.yaml.
"""


def defaults_text() -> str:
    sections = []
    for section, settings in groupby(reference(), lambda setting: setting.key.rpartition(".")[0]):
        lines, indent = [f"{section}:"] if section else [], "  " if section else ""
        for key, default, description in settings:
            value = yaml.safe_dump([default], default_flow_style=True).strip()[1:-1]
            lines.append(f"{indent}{key.rpartition('.')[2]}: {value}  # {description}")
        sections.append("\n".join(lines) + "\n")
    return "\n".join([HEADER, *sections])


if __name__ == "__main__":
    (conf_folder() / "common.yaml").write_text(defaults_text())
