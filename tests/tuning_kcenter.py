"""Shrinks k-center's sizes, for the `tune` fixture."""

from dataclasses import replace

from streamcentroid.algorithms.kcenter import pooling, traversal, tuning

PLAN = pooling.Plan


def shrink(patch, pool, inner, spilled=0, held_picks=None):
    """A pool of `spilled` rows on disk takes the place of one of `pool` rows in memory."""

    def plan(*arguments):
        made = PLAN(*arguments)
        if held_picks and not made.boxed:
            made = replace(made, held_picks=held_picks)
        if not pool or made.pool_rows == 1:
            return made
        return replace(made, pool_rows=pool, spilled_rows=spilled, is_patient=False)

    patch(pooling, "Plan", plan)
    patch(tuning, "flat_rows", lambda width: inner)
    patch(tuning, "RECENT_PICKS", 2 + inner // 4)
    patch(tuning, "UNFILTERED", 0)
    patch(tuning, "SPILLED_VALUES", 4096)
    patch(tuning, "FEW_CENTERS", 6)
    patch(traversal, "BOXED_FROM", 4)
    patch(traversal, "TINY", 0)
