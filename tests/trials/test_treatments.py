import numpy as np
import pytest

from mmseg_crops.trials.analysis.anova import MOST_LEVELS, analyse

# Gomez and Gomez, Statistical Procedures for Agricultural Research (2nd edition, 1984), chapter 2: the grain
# yield of rice IR8 in kg/ha, at six seeding rates in four blocks.
RICE = np.array(
    [
        [5113, 5398, 5307, 4678],
        [5346, 5952, 4719, 4264],
        [5272, 5713, 5483, 4749],
        [5164, 4831, 4986, 4410],
        [4804, 4848, 4432, 4748],
        [5254, 4542, 4919, 4098],
    ],
    float,
)


def analysed(table, name=lambda row: (str(row),), factors=("rate",)):
    rows, blocks = np.nonzero(np.isfinite(table))
    found = analyse(table[rows, blocks], list(map(name, rows)), [(str(block),) for block in blocks], factors)
    return {term.get("term"): term for term in found.terms}, found.means


def test_a_published_block_design_is_reproduced():
    terms, means = analysed(RICE)
    published = {"block": (3, 1_944_361), "rate": (5, 1_198_331), "residual": (15, 1_658_376)}
    assert {name: (term["df"], round(term["sum_sq"])) for name, term in terms.items()} == published
    assert round(terms["rate"]["F"], 2) == 2.17 and terms["rate"]["p"] > 0.05
    half = 2.131 * (1_658_376 / 15 / 4) ** 0.5
    assert list(means["0",].values()) == pytest.approx([5124, 5124 - half, 5124 + half], abs=0.1)


def test_a_missing_plot_in_a_good_block_does_not_lower_its_treatment():
    table = RICE.copy()
    table[3, 1] = np.nan
    yates = (4 * np.nansum(table[:, 1]) + 6 * np.nansum(table[3]) - np.nansum(table)) / 15
    terms, means = analysed(table)
    assert means["3",]["adjusted_mean"] == pytest.approx((np.nansum(table[3]) + yates) / 4)
    assert terms["residual"]["df"] == 14


def test_two_factors_share_out_the_treatments_sum_of_squares():
    terms, _ = analysed(RICE, lambda row: (str(row // 3), str(row % 3)), ("a", "b"))
    cells = RICE.reshape(2, 3, 4)
    assert terms["a"]["sum_sq"] == pytest.approx(24 * cells.mean((1, 2)).var())
    assert terms["b"]["sum_sq"] == pytest.approx(24 * cells.mean((0, 2)).var())
    assert round(sum(terms[name]["sum_sq"] for name in ("a", "b", "a:b"))) == 1_198_331
    incomplete, _ = analysed(RICE[:5], lambda row: (str(row // 3), str(row % 3)), ("a", "b"))
    assert incomplete["a+b"]["df"] == 4


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (RICE[:1], "only one treatment"),
        (RICE[:, :1], "second plot"),
        (np.where(np.kron(np.eye(2), np.ones((3, 2))), RICE, np.nan), "cannot be told apart"),
        (np.array([[1, 2], [3, np.nan]]), "too few plots"),
        (np.ones((3, 3)), "same value"),
        (np.arange(3.0)[:, None] * np.ones(3), "do not vary"),
        (np.random.default_rng(0).random((MOST_LEVELS, 2)), "mixed model"),
    ],
)
def test_a_design_that_supports_no_test_says_why(table, reason):
    terms, means = analysed(table)
    assert reason in terms[None]["note"] and not means
