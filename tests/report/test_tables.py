import csv
import io
import re

import pytest
from scipy import stats

from causal_jax.benchmark import Results, splits_for
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable, tables_of

ACCURACY = {"erm": [0.70, 0.72, 0.77], "irm": [0.73, 0.74, 0.81]}


def results(protocol="2to2", rules=("source",), dataset="mine", without=(), accuracy=ACCURACY):
    """Each method's accuracy for a seed, plus a point on domain b and less a point on c."""
    splits = splits_for("abcd", protocol)
    fixed = {
        "dataset": dataset,
        "backbone": "features",
        "weights": None,
        "preset": "cpu",
        "trials": 4,
        "setup": {"steps": 9},
        "selections": rules,
        "test_sources": False,
    }
    about = {"fixed": fixed, "examples": 9, "methods": accuracy, "splits": splits, "seeds": 3}
    about |= {"contents": "", "concerns": [], "revisions": dict.fromkeys(accuracy, "1")}
    found = Results(None, about, {})
    for method, by_seed in accuracy.items():
        for split in splits:
            job = {"method": method, **split._asdict()}
            rows = [
                job
                | {
                    "target": t,
                    "seed": s,
                    "selection": rule,
                    "accuracy": a + {"b": 0.01, "c": -0.01}.get(t, 0) + 0.1 * (rule == "oracle"),
                }
                for s, a in enumerate(by_seed)
                for t in split.targets
                for rule in rules
                if (method, "".join(split.sources), s) not in without
            ]
            found.add(job | {"seeds": [0, 1, 2], "rows": rows, "failures": []}, write=False)
    return found


def cells(table, method):
    return dict(zip(table.header, next(row for row in table.rows if row[0] == method), strict=True))


def test_means_errors_and_the_paired_interval_match_scipy():
    main, by_target = tables_of(results())
    error = f"± {100 * stats.sem(ACCURACY['irm']):.1f}"
    low, high = stats.ttest_rel(ACCURACY["irm"], ACCURACY["erm"]).confidence_interval()
    irm = cells(main, "irm")
    assert (irm["Avg"], irm["A+B→C+D"]) == (f"76.0 {error}", f"75.5 {error}")
    assert irm["Avg − ERM [95%]"] == f"+3.0 [{100 * low:+.1f}, {100 * high:+.1f}]"
    assert cells(by_target, "irm")["C+D→B"] == f"77.0 {error}"


def test_without_plain_erm_the_gain_is_from_the_first_form_of_it():
    forms = {"erm-mlp": [0.71, 0.71, 0.80], "erm-linear": [0.5, 0.6, 0.7]}
    main, _ = tables_of(results(accuracy={"irm": ACCURACY["irm"]} | forms))
    low, high = stats.ttest_rel(ACCURACY["irm"], forms["erm-mlp"]).confidence_interval()
    gains = [cells(main, name)["Avg − erm-mlp [95%]"] for name in ("irm", "erm-mlp")]
    assert gains == [f"+2.0 [{100 * low:+.1f}, {100 * high:+.1f}]", ""]

    main, _ = tables_of(results(accuracy=forms | ACCURACY))
    assert cells(main, "irm")["Avg − ERM [95%]"].startswith("+3.0")
    main, _ = tables_of(results(accuracy={"irm": ACCURACY["irm"], "lda": ACCURACY["erm"]}))
    assert main.header[-1] == "Avg"


def test_the_oracle_has_its_own_labelled_table():
    source, oracle = tables_of(results("leave-one-out", ("oracle", "source")))
    assert "source validation" in source.title
    assert "ORACLE" in oracle.title
    assert [cells(table, "erm")["b"][:4] for table in (source, oracle)] == ["74.0", "84.0"]


def test_a_papers_figures_stand_in_a_labelled_column_for_its_dataset_alone():
    assert cells(tables_of(results(dataset="pacs"))[0], "erm")["Paper (its own encoder)"] == "83.5"
    assert not any("Paper" in name for name in tables_of(results())[0].header)


def test_every_missing_run_is_named():
    main, _ = tables_of(results(without=[("irm", "ab", 1), *(("erm", "cd", s) for s in range(3))]))
    assert cells(main, "irm")["A+B→C+D"] == "76.5 ± 4.0*"
    assert cells(main, "erm")["C+D→A+B"] == cells(main, "erm")["Avg"] == "missing"
    assert "Missing: irm on a+b seed 1 (not run yet)." in main.notes
    assert "Missing: erm on c+d seed 0, 1, 2 (not run yet)." in main.notes


@pytest.mark.parametrize(
    ("lay_out", "name", "shown"),
    [
        (formats.latex, r"R&D_50% \input{x}", r"R\&D\_50\% \textbackslash{}input\{x\} & 1.0 \\"),
        (formats.markdown, "a|b <i>[x](y)", r"| a\|b \<i\>[x\](y) | 1.0 |"),
        (formats.terminal, "a\x1b[2Jb", "a [2Jb"),
    ],
)
def test_names_stay_text(lay_out, name, shown):
    assert shown in re.sub(
        " +", " ", lay_out(ReportTable("Title", ["Name", "Value"], [[name, "1.0"]], []))
    )


def test_a_csv_cell_never_starts_a_formula():
    table = ReportTable("Title", ["Name", "Gain"], [['=SUM(1,"2")', "+1.5"]], [])
    assert list(csv.reader(io.StringIO(formats.comma_separated(table))))[2] == [
        '\'=SUM(1,"2")',
        "+1.5",
    ]
