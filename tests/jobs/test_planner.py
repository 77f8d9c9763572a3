"""The planner, on numbers alone."""

import re

import pytest

from streamcentroid import InputError
from streamcentroid.jobs.planner import HEADROOM, KERNELS, MEMO, MIB, Load, Means, Needs, plan

LOAD = Load({"Python": 96 * MIB}, 10**6, 384, 1536, 3 * MIB, 50 * MIB, 40, 25_000)
NEEDS = Needs("a pool", 10 * MIB, memos=True)


def used(needs, load, made):
    return (
        sum([*load.held.values(), *needs.held.values()])
        + needs.centers * made.centers_in_memory
        + (needs.vectors if made.keeps_vectors else 0)
        + KERNELS * made.compiled
        + made.threads * load.chunk
        + min(made.threads, load.pieces) * load.decoder
        + MEMO * load.rows * (needs.memos and made.memo_in_memory)
        + made.room
        + made.gathered_at_once * made.gathered_room
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_fits_or_the_refusal_names_a_size_that_does(rng, seed):
    def size():
        return int(2 ** rng.uniform(10, 30))

    for _ in range(50):
        flags = {name: rng.random() < 0.5 for name in ("gathers", "memos")}
        needs = Needs("a pool", size(), size(), {"picks": size()}, {"writing": size()}, **flags)
        needs = needs._replace(vectors=size(), centers=size(), kernel_seconds=rng.random())
        load = LOAD._replace(rows=size(), decoder=size() // 8, pieces=int(rng.integers(1, 9)))
        load = load._replace(gathered=size() // 32 * int(rng.integers(2)))
        means = Means(4 * size(), int(rng.integers(1, 17)), 0.5)
        try:
            made = plan(needs, load, means)
        except InputError as error:
            means = means._replace(memory=int(re.search(r"--memory (\d+)MiB", str(error))[1]) * MIB)
            made = plan(needs, load, means)
            with pytest.raises(InputError):
                plan(needs, load, means._replace(memory=means.memory - 21 * MIB))
        assert used(needs, load, made) <= means.memory * HEADROOM + 1
        assert made.room >= needs.least
        assert made.writing >= needs.afterwards["writing"]
        assert 1 <= made.threads <= means.threads


def test_the_refusal_names_the_two_largest_needs():
    needs = NEEDS._replace(held={"1,000,000 picks": 900 * MIB})
    with pytest.raises(InputError, match="900 MiB for 1,000,000 picks and 96 MiB for Python"):
        plan(needs, LOAD, Means(1024 * MIB, 2))


def test_kernels_are_loaded_only_if_they_pay_and_fit():
    def compiled(seconds, memory):
        return plan(
            NEEDS._replace(kernel_seconds=seconds), LOAD, Means(memory * MIB, 2, 0.5)
        ).compiled

    assert [compiled(0.6, 1024), compiled(0.4, 1024), compiled(9, 300)] == [True, False, False]


def test_threads_leave_a_share_to_pools():
    made = plan(NEEDS, LOAD, Means(1024 * MIB, 64))
    assert 2 < made.threads < 64
    assert made.room > 200 * MIB


def test_memos_and_centers_go_to_disk_when_they_are_large():
    needs = NEEDS._replace(centers=2000 * MIB, centers_may_spill=True)
    made = plan(needs, LOAD._replace(rows=10**9), Means(1024 * MIB, 2))
    assert (made.memo_in_memory, made.centers_in_memory) == (False, False)


def test_a_cluster_gets_fewer_pieces_at_once_when_their_memos_would_not_fit():
    load, means = LOAD._replace(piece_rows=10**6), Means(1024 * MIB, 2, 0, 100, 2, 10**6)
    assert 1 < plan(NEEDS, load, means).in_flight < 20
    assert plan(NEEDS._replace(memos=False), load, means).in_flight == 100
