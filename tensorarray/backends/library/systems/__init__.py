"""How each system's libraries are linked and packaged: one module for each."""

from ....targets.systems import ANDROID, BARE_METAL, LINUX, MACOS, WEB, WINDOWS
from . import android, linux, macos, none, web, windows

PACKAGING = {
    LINUX: linux.PACKAGING,
    WINDOWS: windows.PACKAGING,
    MACOS: macos.PACKAGING,
    ANDROID: android.PACKAGING,
    WEB: web.PACKAGING,
    BARE_METAL: none.PACKAGING,
}
