import threading
import warnings

from statewise.compute import in_parallel, limit_threads


def test_threads_that_silence_warnings_out_of_step_leave_them_as_they_were():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        with warnings.catch_warnings(action="ignore"):
            first_in.set()
            assert second_in.wait(60)
        first_out.set()

    def second():
        assert first_in.wait(60)
        with warnings.catch_warnings(action="ignore"):
            second_in.set()
            assert first_out.wait(60)

    before = list(warnings.filters)
    with limit_threads(2):
        in_parallel(lambda job: job(), [first, second])
    assert warnings.filters == before
