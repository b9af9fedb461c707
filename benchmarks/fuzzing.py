"""Mutates valid files, and checks that each reader gives a result or an InputError, quickly.

python -m benchmarks.fuzzing [COUNT] [--seed N]
"""

import argparse
import collections
import random
import re
import tempfile
import time
from importlib import resources
from pathlib import Path

import dromodels as dm
from dromodels.io.design import choose_features
from dromodels.io.saved_fit import read_fit
from dromodels.io.tables import Table, TableOptions

_SIGNS = "; : := [ ] ( ) { } = * . , ' \" # /* */ (tr) \n \t \0 é - e 0 -1 1e999 1e-999 nan Infinity null true [] {}"
_WORDS = "set param table default include end data columns=2 SAMPLES DIMS x y weight units lower radius FACETS"
_INSERTS = [*_SIGNS.split(" "), *_WORDS.split(), "9" * 5000, "[" * 5000]
_FORMS = """param problem := quantile_regression; table quantile := 0.5;
param ambiguity := wasserstein; param radius := 1;
param : SAMPLES : y weight := a 7 1 b 8 1; table DIMS={D} units(D)={U} : D U := u 1 v 2;
table columns=2 lower(1)={2} := u 0 v 0; param x default 1 (tr) : a b := u 1 . [*, v] a 3; end;"""
_TABLE = 'Title;;\nprice;day;sold\n1,5;Mon;3\n2,25;"Sat";4\n1.000,5;Mon;\n'


def read_table(path):
    table = Table(path, ["sold"], TableOptions())
    features, _ = choose_features(table, [table.name("sold")], None, {})
    return [feature.read(table) for feature in features]


def originals():
    shipped = [
        each.read_text()
        for each in sorted(resources.files("dromodels.instances").iterdir(), key=str)
        if each.name.endswith(".dat")
    ]
    fit = (Path(__file__).parents[1] / "tests/data/fit_format_1.json").read_text()
    return {
        dm.load: [text for text in shipped if len(text) < 2000] + [_FORMS] * 3,
        read_fit: [fit],
        read_table: [_TABLE],
    }


def mutated(text, rng):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(tokens) + 1)
        stop = start + rng.choice([0, 1, 1, 3, 20])
        tokens[start:stop] = rng.choice(
            [[], [rng.choice(_INSERTS), " "], tokens[start:stop] * 2, [rng.choice([*tokens, ""])]]
        )
    content = "".join(tokens).encode()
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.05 else content


def fuzz(count, seed=0):
    """How often each reader accepted and refused, and the longest that any file took."""
    rng, tally, longest = random.Random(seed), collections.Counter(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant")
        for reader, texts in originals().items():
            for _ in range(count):
                path.write_bytes(content := mutated(rng.choice(texts), rng))
                started = time.perf_counter()
                try:
                    reader(path)
                    tally[reader.__name__, "read"] += 1
                except dm.InputError:
                    tally[reader.__name__, "refused"] += 1
                except Exception as error:
                    error.add_note(f"The file was {content!r:.3000}")
                    raise
                longest = max(longest, time.perf_counter() - started)
    return tally, longest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(*fuzz(options.count, options.seed))
