from contextlib import ExitStack

from mynah_cluster.book import store
from mynah_cluster.book.writing.outputs import Outputs


def test_two_runs_with_one_output_never_publish_each_others_unfinished_file(tmp_path):
    path = tmp_path / "book.m4b"
    with ExitStack() as stack:
        first, second = (
            Outputs(stack.enter_context(store.opened(work)), work, force=True)
            for work in (tmp_path / "first.work", tmp_path / "second.work")
        )
        with first.replacing(path) as whole:
            whole.write_text("whole")
            stack.enter_context(second.replacing(path)).write_text("unfinished")
        assert path.read_text() == "whole"
