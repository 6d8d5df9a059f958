"""What the user knows of a site: the `[channels]` and `[[events]]` tables of a config file."""

from __future__ import annotations

from typing import Literal

Kind = Literal["level", "angle", "total", "amount", "state"]
