"""The parts of packaging that need code: the OpenMMLab builds, ``configs/``, the import hook and MIM."""

import os
import shutil
import site
import sys
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.egg_info import egg_info

# Each lower bound is a release that the tests have run on.
REQUIRED = [
    "affine>=3.0.1",
    "filelock>=4.7",
    "ftfy>=6.3.1",
    "huggingface-hub>=2.9",
    "jinja2>=3.1.6",
    "matplotlib>=3.11.2",
    "nncf>=3.5",
    "numpy>=2.5.5",
    "onnx>=1.24",
    "onnxruntime>=1.32",
    "openvino>=2026.5.1",
    "openvino-telemetry>=2026.5.1",
    "pi-heif>=1.4",
    "pillow>=13.1",
    "platformdirs>=4.16",
    "psutil>=7.2.2",
    "pycocotools>=2.0.11",
    "pyogrio>=0.13",
    "pyproj>=3.8",
    "python-calamine>=0.12",
    "pyyaml>=6.0.5",
    "rasterio>=1.5.2",
    "regex>=2027.1.3",
    "rich>=15",
    "safetensors>=0.8",
    "scipy>=1.18.1",
    "seaborn>=0.13.2",
    "shapely>=2.2",
    "statsmodels>=0.15",
    "timm>=1.1",
    "torch>=2.16",
    "torchvision>=0.29.2",
    "typer>=0.37.1",
]

# Each of these is skipped where another distribution already provides the same import package,
# because pip would write one over the other.
UNLESS_PROVIDED = {
    "mmcv-lite>=2.2,<2.3": {"mmcv", "onedl-mmcv"},
    "mmengine>=0.10.7,<1": {"mmengine-lite", "onedl-mmengine"},
    "mmpretrain>=1.2,<2": {"onedl-mmpretrain"},
    "mmsegmentation>=1.2.2,<2": {"onedl-mmsegmentation"},
    "opencv-python>=5.1.0.95": {
        "opencv-python-headless",
        "opencv-contrib-python",
        "opencv-contrib-python-headless",
    },
}


def dependencies() -> list[str]:
    # pip hides the target environment from sys.path while it builds, but its folders are still there.
    # A wheel for other machines is built with MMSEG_CROPS_PORTABLE=1, which looks at none.
    folders = [] if os.environ.get("MMSEG_CROPS_PORTABLE") else site.getsitepackages([sys.prefix])
    present = {(found.name or "").lower().replace("_", "-") for found in distributions(path=folders)}
    return REQUIRED + [wanted for wanted, others in UNLESS_PROVIDED.items() if not others & present]


class BuildWithImportHook(build_py):
    """Also puts the import hook at the top of site-packages, where Python reads ``.pth`` files."""

    def run(self) -> None:
        super().run()
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        for suffix in (".py", ".pth"):
            self.copy_file(f"mmseg_crops/upstream/mmseg_crops_import_hook{suffix}", top)
        self.add_mim_folder()

    def add_mim_folder(self) -> None:
        """``mim train mmseg_crops`` looks for scripts and configs inside the package."""
        if not self.editable_mode:
            shutil.copytree("tools", Path(self.build_lib, "mmseg_crops", ".mim", "tools"), dirs_exist_ok=True)
            return
        for name in ("tools", "configs"):
            link = Path("mmseg_crops", ".mim", name)
            link.parent.mkdir(exist_ok=True)
            if not link.is_symlink():
                try:
                    link.symlink_to(Path("..", "..", name), target_is_directory=True)
                except OSError:  # Windows lets few users make links
                    shutil.copytree(name, link, dirs_exist_ok=True)


class EggInfoForMim(egg_info):
    """MIM finds a package by the first line of ``top_level.txt``. An editable install gives its path."""

    def run(self) -> None:
        super().run()
        if "editable_wheel" in self.distribution.commands:
            names = Path(self.egg_info, "top_level.txt")
            names.write_text(f"{Path('mmseg_crops').resolve()}\nmmseg_crops\n", encoding="utf-8")


config_packages = [
    ".".join(("mmseg_crops", *folder.parts))
    for folder in [Path("configs"), *Path("configs").rglob("*")]
    if folder.is_dir() and folder.name != "__pycache__"
]

setup(
    install_requires=dependencies(),
    packages=find_namespace_packages(include=["mmseg_crops", "mmseg_crops.*"]) + config_packages,
    package_dir={"mmseg_crops": "mmseg_crops", "mmseg_crops.configs": "configs"},
    package_data={
        "": [
            "*.css",
            "*.html",
            "*.js",
            "*.json",
            "*.md",
            "*.npy",
            "*.onnx",
            "*.pth",
            "*.txt",
            "*.typed",
            "*.yaml",
        ]
    },
    cmdclass={"build_py": BuildWithImportHook, "egg_info": EggInfoForMim},
)
