"""Outside `core/`, code may write only into a draft that an `OutputFolder` has handed out.

A variable is one if its name has `draft` or `scratch` in it. It may get that name only from a draft.
"""

import ast
import re

import pytest

#: The owner, and the cache of compiled models, which holds no results.
EXEMPT = ("mmseg_crops/core/", "mmseg_crops/inference/cache.py")
INTO_THE_CACHE = {
    "mmseg_crops/pipelines/model_loading.py": "refusal.touch()",
    "mmseg_crops/deploy/export/conversion.py": "whole_file(path)",
    "mmseg_crops/inference/backends/openvino_backend.py": "whole_file(entry)",
    "mmseg_crops/engine/checkpoint_loading.py": "torch.hub.download_url_to_file(source, str(path))",
}
#: Methods that change the path that they are called on, and calls that change their nth argument.
ON_PATH = {"write_text", "write_bytes", "unlink", "rmdir", "touch", "symlink_to", "hardlink_to", "move"}
ON_ARGUMENT = {
    r".*\.(save|savefig|savez\w*|imwrite|to_csv|tofile)|cfg\.dump|writer\.open|cv2\.VideoWriter": 0,
    r"(os|shutil)\.(remove|unlink|rmdir|rmtree|truncate)|delete|whole_file|draft_of": 0,
    r"shutil\.copy\w*|torch\.save|onnx\.save\w*|ov\.save_model|.*\.download_url_to_file": 1,
    r".*\.(copy|copy_into|move_into)": 0,
}
SOURCES_OF_DRAFTS = r"\.(writing|scratch|replacing)\(|(output_file|whole_file|TemporaryDirectory|BytesIO)\("


def is_draft(node):
    while isinstance(node, ast.BinOp):
        node = node.left
    return bool(re.search("draft|scratch|buffer", ast.unparse(node)))


def targets(call, writers):
    """Return the expressions whose files a call changes."""
    name, arguments = ast.unparse(call.func), call.args
    last, on = name.rpartition(".")[2], getattr(call.func, "value", None)
    if name in ("rename", "os.rename", "os.replace", "shutil.move"):
        return arguments
    if last == "open":
        modes = [*arguments[:2], *(word.value for word in call.keywords if word.arg == "mode")]
        if any(
            isinstance(m, ast.Constant) and re.fullmatch(r"[rbt]*[wax+][bt+]*", str(m.value)) for m in modes
        ):
            return arguments[:1] if name in ("open", "rasterio.open") else [on]
    if on and (
        last in ON_PATH or (last in ("rename", "replace") and len(arguments) == 1 and not call.keywords)
    ):
        return [on, *arguments[: last in ("rename", "replace", "move")]]
    places = [
        at for pattern, at in ON_ARGUMENT.items() if re.fullmatch(pattern, name) and name != "copy.copy"
    ]
    at = max(places, default=0 if last in writers else None)
    return [] if at is None else arguments[at : at + 1]


def faults(sources):
    trees = {name: ast.parse(text) for name, text in sources.items()}
    functions = [
        node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)
    ]
    writers = {f.name for f in functions if [a.arg for a in f.args.args if a.arg != "self"][:1] == ["draft"]}
    found = []
    for name, tree in trees.items():
        for node in () if name.startswith(EXEMPT) else ast.walk(tree):
            if isinstance(node, ast.Call) and not all(map(is_draft, targets(node, writers))):
                found += [] if INTO_THE_CACHE.get(name) == ast.unparse(node) else [(name, ast.unparse(node))]
            pairs = {ast.Assign: ("targets", "value"), ast.withitem: ("optional_vars", "context_expr")}
            bound, value = (getattr(node, field, None) for field in pairs.get(type(node), ("", "")))
            for target in bound if isinstance(bound, list) else filter(None, [bound]):
                from_draft = is_draft(value) or re.search(SOURCES_OF_DRAFTS, ast.unparse(value))
                if is_draft(target) and not from_draft:
                    found.append((name, ast.unparse(target)))
    return found


@pytest.fixture(scope="module")
def sources(repo):
    paths = [*repo.glob("mmseg_crops/**/*.py"), *repo.glob("tools/**/*.py")]
    names = {path: path.relative_to(repo).as_posix() for path in paths if ".mim" not in path.parts}
    return {name: path.read_text(encoding="utf-8") for path, name in names.items()}


def test_no_code_outside_the_owner_changes_a_file(sources):
    # A metric writes where it is told to, and the runner tells it a draft.
    assert faults(sources) == [("mmseg_crops/engine/metric.py", "draft")]


@pytest.mark.parametrize(
    "line",
    [
        "(out / 'plots.csv').unlink()",
        "path.write_text('')",
        "open(path, 'w')",
        "path.open(mode='ab')",
        "shutil.rmtree(out / 'masks')",
        "os.replace(draft, path)",
        "draft.replace(path)",
        "shutil.copyfile(draft, path)",
        "Image.fromarray(rgb).save(path)",
        "rasterio.open(path, 'w')",
        "write_mask(path, mask, classes, palette)",
        "with whole_file(path) as draft: pass",
        "draft = out / 'plots.csv'",
    ],
)
def test_the_check_finds(sources, line):
    writers = {"masks.py": sources["mmseg_crops/imaging/masks.py"]}
    assert [name for name, _ in faults(writers | {"new.py": line})] == ["new.py"]
