"""The model index and the docs name real files, and the figures that were recorded."""

import json
import re

import pytest
import yaml

from mmseg_crops.engine.config.reading import shipped_configs
from mmseg_crops.experiments.papers import PAPERS


@pytest.fixture(scope="module")
def metafiles(repo):
    def read(path):
        return yaml.safe_load((repo / path).read_text(encoding="utf-8"))

    return [read(path) for path in read("model-index.yml")["Import"]]


def test_the_index_lists_every_config_and_each_readme_names_its_own(repo, metafiles):
    listed = []
    for metafile in metafiles:
        (collection,) = metafile["Collections"]
        readme = (repo / collection["README"]).read_text(encoding="utf-8")
        for model in metafile["Models"]:
            assert model["In Collection"] == collection["Name"]
            assert f"({model['Name']}.py)" in readme
            listed.append(model["Config"])
    assert sorted(listed) == sorted(f"configs/{name}.py" for name in shipped_configs())


def test_results_in_the_index_are_the_recorded_ones(repo, metafiles):
    models = [model for file in metafiles for model in file["Models"]]
    results = [(model["Name"], result) for model in models for result in model.get("Results", [])]
    assert results
    for model, result in results:
        recorded = json.loads((repo / result["Record"]).read_text(encoding="utf-8"))["figures"]
        recorded = recorded.get(model, recorded)  # a comparison records several models
        assert result["Metrics"] == {name: round(100 * recorded[name], 2) for name in result["Metrics"]}


@pytest.mark.parametrize("paper", PAPERS)
def test_a_papers_readme_shows_the_recorded_scores_beside_the_printed_ones(repo, paper):
    spec, readme = PAPERS[paper], (repo / f"configs/{paper}/README.md").read_text(encoding="utf-8")
    recorded = json.loads((repo / f"benchmarks/results/table_{paper}.json").read_text(encoding="utf-8"))
    assert re.match(r".* --crop \d+", recorded["command"])[0] in readme
    for name, printed in spec.printed.items():
        ours = recorded["figures"][name]
        low, high = (ours[f"{spec.headline} interval, {end}"] for end in ("low", "high"))
        row = next(line for line in readme.splitlines() if line.startswith(f"| [`{name}`]"))
        assert f"| {ours[spec.headline]:.3f} | {low:.3f} to {high:.3f} |" in row
        assert row.endswith(f"| {printed[spec.figures.index(spec.headline)]:.3f} |")


def test_links_in_the_docs_lead_somewhere(repo):
    for page in [*repo.glob("*.md"), *repo.glob("docs/*.md"), *repo.glob("configs/*/README.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"


def test_the_zoos_page_shows_the_record(repo):
    figures = json.loads((repo / "benchmarks/results/zoo.json").read_text(encoding="utf-8"))["figures"]
    page = (repo / "docs/zoo.md").read_text(encoding="utf-8")
    assert (
        "{families} model families, {predict} train and predict, and {export} export".format(**figures)
        in page
    )
    refused, exported = page.partition("## Refused")[2].split("## Exported")
    for family, result in figures["results"].items():
        assert f"`{family}`" in (exported if "export" in result else refused)
