"""Builds the compiled decoder and the compiled transport. Where that fails, the package installs and does without."""

from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDERS = [Path("gatekeeper/formats/avro"), Path("gatekeeper/kafka/compiled")]
"""Each has its source in c/, and gets a module named _native."""


class BuildExtensions(build_ext):
    """Keeps the extensions of an editable install whole and true to their source."""

    def build_extension(self, extension: Extension) -> None:
        try:
            super().build_extension(extension)
        except Exception:
            # The build is optional, so an older one would stay in use without a word.
            for stale in Path(*extension.name.split(".")[:-1]).glob("_native*.so") if self.editable_mode else ():
                stale.unlink()
            raise

    def copy_file(self, source: str, target: str, *arguments: Any, **options: Any) -> tuple[str, bool]:
        # A process that starts meanwhile must not load half a file.
        super().copy_file(source, f"{target}.new", *arguments, **options)
        Path(f"{target}.new").replace(target)
        return target, True


setup(
    cmdclass={"build_ext": BuildExtensions},
    ext_modules=[
        Extension(
            ".".join([*folder.parts, "_native"]),
            sources=sorted(map(str, folder.glob("c/*.c"))),
            depends=sorted(map(str, folder.glob("c/*.h"))),
            extra_compile_args=["-std=c11", "-O3", "-Wall", "-Wextra", "-fvisibility=hidden"],
            py_limited_api=True,
            optional=True,
        )
        for folder in FOLDERS
    ],
    # One wheel serves every Python from the one that module.c names.
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
