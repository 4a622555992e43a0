"""Write digits.csv: four models on "is this digit a nine?", from scikit-learn's bundled digits.

The images are the UCI Optical Recognition of Handwritten Digits data (Alpaydin and Kaynak, 1998).
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

MODELS = {
    "never_nine": DummyClassifier(strategy="most_frequent"),
    "random_guess": DummyClassifier(strategy="stratified", random_state=0),
    "shallow_tree": DecisionTreeClassifier(max_depth=2, random_state=0),
    "logistic": LogisticRegression(C=0.1, max_iter=1000),
}

digits = load_digits()
is_nine = (digits.target == 9).astype(int)
train, test = train_test_split(np.arange(len(is_nine)), random_state=0)
logs = []
for name, model in MODELS.items():
    model.fit(digits.data[train], is_nine[train])
    columns = {
        "model": name,
        "run": "2027-01-02",
        "id": test,
        "y_true": is_nine[test],
        "y_pred": model.predict(digits.data[test]),
        "score": model.predict_proba(digits.data[test])[:, 1].round(4),
    }
    logs.append(pl.DataFrame(columns).sort("id"))
pl.concat(logs).write_csv(Path(__file__).with_name("digits.csv"))
