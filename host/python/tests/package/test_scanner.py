from pathlib import Path

import kpack
import pytest
from kpack.scanner import Artifact, Database, Recognizer, Scanner


class Tuning(Recognizer):
    def may_match(self, relative, is_folder):
        return is_folder

    def recognize(self, root, relative):
        files = sorted((root / relative).glob("*.tune"))
        return (
            Database("tuning", [Artifact(it.relative_to(root), it.stem) for it in files])
            if files
            else None
        )


def found_in_tree(scanner):
    for name in ["db/gfx90a.tune", "db/notes", "rocblas/library/TensileLibrary_gfx942.co"]:
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).touch()
    Path("tree/link").symlink_to("db")
    found = []
    scanner.scan("tree", found.append)
    return found


def test_a_recognizer_claims_files_beside_the_built_in_ones():
    found = found_in_tree(Scanner(recognizers=[Tuning()]))
    assert [it.database for it in found if it.database] == [
        Database("tuning", [Artifact(Path("db/gfx90a.tune"), "gfx90a", "tune")]),
        Database(
            "rocblas", [Artifact(Path("rocblas/library/TensileLibrary_gfx942.co"), "gfx942", "co")]
        ),
    ]
    assert [it.path for it in found if it.kind == "opaque"] == [Path("tree/db/notes")]
    assert [it.link for it in found if it.kind == "symlink"] == [Path("db")]


def test_a_visitors_exception_ends_the_scan():
    with pytest.raises(KeyError, match="blas_lib"):
        Scanner().scan(".", lambda found: {}[str(found.relative)])


def test_a_recognizer_may_not_claim_files_elsewhere():
    class Greedy(Recognizer):
        def recognize(self, root, relative):
            return Database("all", [Artifact(Path("../outside"), "gfx90a")])

    with pytest.raises(kpack.UsageError, match="outside"):
        found_in_tree(Scanner(databases=(), recognizers=[Greedy()]))
