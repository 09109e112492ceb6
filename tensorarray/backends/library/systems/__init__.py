"""How each system's libraries are linked and packaged: one module for each."""

from ....targets.systems import LINUX
from . import linux

PACKAGING = {
    LINUX: linux.PACKAGING,
}
