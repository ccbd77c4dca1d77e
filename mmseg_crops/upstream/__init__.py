"""Workarounds for OpenMMLab's releases, applied on import. Each changes nothing where its fault is absent."""

from mmseg_crops.upstream import (
    advice,
    checkpoints,
    class_weight,
    compiled_ops,
    default_device,
    environment_log,
    find_loader,
    garbage_collection,
    inferencer,
    label_drawing,
    mmseg_crops_import_hook,
    package_paths,
)

for _fault in (
    # These three make ``mmseg.models`` importable, so they come first.
    mmseg_crops_import_hook,
    find_loader,
    compiled_ops,
    package_paths,
    checkpoints,
    class_weight,
    garbage_collection,
    inferencer,
    label_drawing,
    environment_log,
    default_device,
    advice,
):
    _fault.apply()
