"""Builds the compiled decoder. Where that fails, the package still installs and decodes with fastavro."""

from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("gatekeeper/formats/avro/c")


class BuildDecoder(build_ext):
    """Keeps the extension of an editable install whole and true to its source."""

    def build_extension(self, extension: Extension) -> None:
        try:
            super().build_extension(extension)
        except Exception:
            # The build is optional, so an older one would stay in use without a word.
            for stale in SOURCE.parent.glob("_native*.so") if self.editable_mode else ():
                stale.unlink()
            raise

    def copy_file(self, source: str, target: str, *arguments: Any, **options: Any) -> tuple[str, bool]:
        # A process that starts meanwhile must not load half a file.
        super().copy_file(source, f"{target}.new", *arguments, **options)
        Path(f"{target}.new").replace(target)
        return target, True


setup(
    cmdclass={"build_ext": BuildDecoder},
    ext_modules=[
        Extension(
            "gatekeeper.formats.avro._native",
            sources=sorted(map(str, SOURCE.glob("*.c"))),
            depends=sorted(map(str, SOURCE.glob("*.h"))),
            extra_compile_args=["-std=c11", "-O3", "-Wall", "-Wextra", "-fvisibility=hidden"],
            py_limited_api=True,
            optional=True,
        )
    ],
    # One wheel serves every Python from the one that module.c names.
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
