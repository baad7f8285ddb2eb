import shutil
import subprocess
import sys
import zipfile

from support.sis import CHECKOUT

NOT_SHIPPED = ("benchmarks", "build", "config", "scripts", "tests", "work")


def test_the_wheel_holds_every_source_file(tmp_path):
    packages = [init.parent for init in CHECKOUT.glob("*/__init__.py") if init.parent.name not in NOT_SHIPPED]
    for package in packages:
        shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    sources = {f"dimflow/{path.relative_to(tmp_path)}" for path in tmp_path.glob("*/**/*") if path.is_file()}

    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources
