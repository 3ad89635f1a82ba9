import json

from tensorbind.data import Dataset
from tests.support import run_python

ROWS = Dataset.range(30)


def items(dataset):
    return [each.tolist() for each in dataset]


def test_passes_and_epochs_differ_but_repeat_across_processes():
    program = """
        import json, sys
        from tensorbind.data import Dataset

        seeded, free = Dataset.range(30).shuffle(30, seed=0), Dataset.range(30).shuffle(30)
        passes = [list(seeded) for _ in range(3)]
        for _ in range(int(sys.argv[1])):
            list(seeded), list(free), list(free._epoch(1, 0))
        passes += [each._epoch(n, s) for each in (seeded, free) for n in (0, 1) for s in (0, 1)]
        print(json.dumps([list(map(int, each)) for each in [*passes, free]]))
    """
    first, second = (json.loads(run_python(program, n).stdout) for n in (0, 2))
    assert first[:-1] == second[:-1]
    assert first[-1] != second[-1]
    assert len(set(map(tuple, first))) == len(first)
    assert all(sorted(order) == list(range(30)) for order in first)


def test_an_epoch_resumes_at_any_element():
    dataset = ROWS.shuffle(8).repeat(2).map(lambda x: x + 1, parallel=3).batch(7).shuffle(3)
    whole = items(dataset.prefetch()._epoch(2, 5))
    for skip in range(len(whole) + 2):
        assert items(dataset._epoch(2, 5, skip)) == whole[skip:]


def test_repeats_are_shuffled_anew_and_an_endless_epoch_resumes():
    dataset = ROWS.shuffle(10**12).batch(30).repeat()
    iterator = dataset._epoch(0, 0)
    orders = [next(iterator).tolist() for _ in range(3)]
    assert len(set(map(tuple, orders))) == 3
    assert next(dataset._epoch(0, 0, 2)).tolist() == orders[2]


def test_equal_seeds_stay_aligned_and_unseeded_stages_do_not():
    aligned = Dataset.zip(ROWS.shuffle(30, seed=4), ROWS.shuffle(30, seed=4))
    for each in (aligned, aligned, aligned._epoch(1, 1)):
        assert all(int(a) == int(b) for a, b in each)
    free = Dataset.zip(ROWS.shuffle(30), ROWS.shuffle(30))
    assert any(int(a) != int(b) for a, b in free._epoch(1, 1))


def test_a_cached_shuffle_does_not_depend_on_what_was_read_before():
    used, fresh = (ROWS.shuffle(30).cache().shuffle(5) for _ in range(2))
    list(used), list(used._epoch(0, 9)), next(used._epoch(0, 1)), list(used._epoch(1, 1))
    assert items(used._epoch(2, 1)) == items(fresh._epoch(2, 1))
