import pytest

from mmagri.scoring.merging import score_merging

ROLES = {"stem": "main_stem", "shoot": "lateral"}


@pytest.mark.parametrize(
    ("spans", "split", "merged", "wrong_joins"),
    [
        ([], 0, 0, 0),
        ([(120, 400)], 0, 0, 0),
        ([(120, 280), (260, 400)], 1, 1, 0),
        ([(120, 240), (260, 400)], 1, 0, 0),
        ([(120, 280), (260, 400), (390, 600)], 1, 0, 1),
        ([(120, 400), (700, 800)], 0, 0, 0),
    ],
)
def test_pieces_of_a_lateral_under_the_published_rule(make, spans, split, merged, wrong_joins):
    sample = make.sample(make.label("shoot", (120, 50, 400, 61)), make.label("shoot", (400, 50, 600, 61)))
    pieces = [make.instance("shoot", 0.9, (left, 50, right, 61)) for left, right in spans]
    figures = score_merging([sample], [pieces], ROLES, "paper")
    names = "split_branches", "merged", "wrong_joins", "success"
    assert [figures[f"merge/{name}"] for name in names] == [split, merged, wrong_joins, merged]


def test_roles_are_counted_apart(make):
    sample = make.sample(make.label("stem", (100, 0, 120, 300)), make.label("shoot", (120, 50, 400, 61)))
    pieces = [make.instance("stem", 0.9, (100, top, 120, top + 160)) for top in (0, 140)]
    pieces += [make.instance("shoot", 0.9, (left, 50, left + 100, 61)) for left in (120, 300)]
    figures = score_merging([sample], [pieces], ROLES, "paper", "m")
    assert (figures["m/success"], figures["m/main_stem/success"], figures["m/lateral/success"]) == (0.5, 1, 0)
