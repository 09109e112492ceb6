"""How each system's libraries are linked and packaged: one module for each."""

from ....targets.systems import ANDROID, LINUX, MACOS, WEB, WINDOWS
from . import android, linux, macos, web, windows

PACKAGING = {
    LINUX: linux.PACKAGING,
    WINDOWS: windows.PACKAGING,
    MACOS: macos.PACKAGING,
    ANDROID: android.PACKAGING,
    WEB: web.PACKAGING,
}
