"""A build backend that makes gensim's wheel from its published source.

gensim has no wheel for Python 3.14, and the C files in its source come from a Cython too old for that. This has Cython
write them again. Delete this folder once gensim publishes a wheel.
"""

import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

_VERSION, _SHA256 = "4.4.0", "a3f5b626da5518e79a479140361c663089fe7998df8ba52d56e1ded71ac5bdf5"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    from setuptools import build_meta

    target = os.path.abspath(wheel_directory)
    with TemporaryDirectory() as work, chdir(work):
        Path("wanted.txt").write_text(f"gensim=={_VERSION} --hash=sha256:{_SHA256}")
        options = "--no-deps", "--no-binary=gensim", "--no-build-isolation", "--requirement=wanted.txt"
        subprocess.run([sys.executable, "-m", "pip", "download", *options], check=True)
        shutil.unpack_archive(f"gensim-{_VERSION}.tar.gz", filter="data")
        os.chdir(f"gensim-{_VERSION}")
        for generated in [*Path("gensim").rglob("*.c"), *Path("gensim").rglob("*.cpp")]:
            generated.unlink()
        # The archive lacks this module's source. Only gensim's Levenshtein index uses it, and Lexloom does not.
        Path("gensim/similarities/fastss.pyx").write_text("FastSS = editdist = None\n")
        Path("setup.cfg").write_text(f"[build_ext]\nparallel = {os.process_cpu_count()}\n")
        return build_meta.build_wheel(target)
