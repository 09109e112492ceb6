"""An exported library's CMake config, for `find_package(NAME)`.

Only the library's name goes into it, which is letters, digits and underscores.
"""

from __future__ import annotations

from collections.abc import Sequence


def _imported(target: str, kind: str, files: dict[str, str | None], **values: str | None) -> str:
    here = "${CMAKE_CURRENT_LIST_DIR}"
    properties = {key: file and f"{here}/{file}" for key, file in files.items()}
    properties |= {"INTERFACE_INCLUDE_DIRECTORIES": here, **values}
    lines = "".join(f'\n    {key} "{value}"' for key, value in properties.items() if value)
    return f"""
if(NOT TARGET {target})
  add_library({target} {kind} IMPORTED)
  set_target_properties({target} PROPERTIES{lines})
endif()
"""


def config(
    name: str,
    static: str,
    needs: Sequence[str] = (),
    shared: str | None = None,
    imports: str | None = None,
    soname: str | None = None,
) -> dict[str, str]:
    """Return the file by its name. `needs` are the libraries that the `static` one calls.

    A program links with the `shared` one through `imports`, or else finds it by its `soname`.
    """
    text = f"""\
# The model {name}, exported by tensorarray. With this folder in CMAKE_PREFIX_PATH:
#
#     find_package({name} REQUIRED)
#     target_link_libraries(program PRIVATE {name}::{name})
"""
    text += _imported(
        f"{name}::{name}",
        "STATIC",
        {"IMPORTED_LOCATION": static},
        IMPORTED_LINK_INTERFACE_LANGUAGES="C",
        INTERFACE_LINK_LIBRARIES=";".join(needs),
    )
    if shared:
        files = {"IMPORTED_LOCATION": shared, "IMPORTED_IMPLIB": imports}
        text += _imported(f"{name}::{name}_shared", "SHARED", files, IMPORTED_SONAME=soname)
    return {f"{name}Config.cmake": text}
