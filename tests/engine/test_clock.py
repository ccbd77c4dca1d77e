import pytest

from mmseg_crops.engine.loops.clock import Clock, Schedule
from mmseg_crops.engine.loops.val_plan import ValPlan


def test_the_kale_schedule_warms_up_and_decays_by_a_factor_of_100():
    schedule = Schedule("exponential", warmup=0.2, final=0.01)
    assert [schedule(at) for at in (0, 0.1, 0.2, 0.6, 1)] == pytest.approx([0.01, 0.505, 1, 0.1, 0.01])


@pytest.mark.parametrize("photos", [10, 70, 5000])
def test_a_budget_in_minutes_includes_validation(photos):
    """A simulated run: a step takes 0.5 s and a photo 0.3 s."""
    clock, plan = Clock(seconds=600), ValPlan(photos, steps_a_photo=0.6, pixels_a_photo=0, crops=True)
    while clock.progress < 1:
        clock.add_step(0.5)
        clock.reserve = plan.reserve(clock)
        if plan.due(clock):
            count = plan.photo_count(clock)
            clock.spent += 0.3 * count
            plan.note(clock, count, 0.3 * count)
    assert clock.spent + 3 * 0.3 * plan.photo_count(clock) == pytest.approx(600, abs=1)
    assert clock.step * 0.5 >= 0.78 * 600
    assert plan.photo_count(clock) == photos or photos == 5000


def test_a_thrifty_budget_in_steps_scores_part_of_val_and_still_tries_tiles():
    def plan(steps, thrifty):
        clock, plan = Clock(steps=steps), ValPlan(100, 1.0, pixels_a_photo=0, crops=True, thrifty=thrifty)
        return plan.photo_count(clock), plan.tries_tiles(clock)

    assert plan(250, thrifty=False) == (100, False)
    assert plan(250, thrifty=True) == (12, True)
    assert plan(40_000, thrifty=True) == (100, True)
