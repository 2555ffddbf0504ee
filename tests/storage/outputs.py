"""The outputs of a fitted model, as tables.

Run as a module, this writes the outputs of every saved model in the directory `sys.argv[1]`.
"""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd

import sklearn_bpd


def compute_outputs(model, rows):
    """Return the tables of `model` and its predictions for `rows`, by title.

    The fixtures in format_*/ store the titles and the column names, so these cannot change.
    """
    tables = {
        "rows": pd.DataFrame({"label": model.labels_, "confidence": model.confidence_}),
        "predictions": pd.DataFrame(model.predict_proba(rows)).assign(
            label=model.predict(rows),
            score=model.score_samples(rows),
            novelty=model.novelty_proba(rows),
            finest=model.cut(len(model.tree_) + 1).predict(rows),
        ),
        "tree": pd.DataFrame(model.tree_),
        "describe": model.describe(),
        "summary": model.summary(),
        "abundance": model.abundance(),
        "new abundance": model.abundance(rows),
        "diagnostics": model.diagnostics(),
        "cluster_number_proba": model.cluster_number_proba(),
    }
    if model.weights_.shape[1] > 1:
        tables |= {name: getattr(model, name)() for name in ("compare", "changes", "movement")}
        tables["distance"] = model.distance().to_frame()
    return tables


def convert_to_json_columns(table):
    """Return the index and the columns of `table` as lists of JSON values, by name."""
    columns = table.reset_index().items()
    return {str(name): json.loads(column.to_json(orient="values")) for name, column in columns}


if __name__ == "__main__":
    for path in Path(sys.argv[1]).glob("*.bpd"):
        model = sklearn_bpd.load(path)
        rows = pickle.loads(path.with_suffix(".rows").read_bytes())
        outputs = compute_outputs(model, rows), model.sample(20)[0]
        path.with_suffix(".outputs").write_bytes(pickle.dumps(outputs))
