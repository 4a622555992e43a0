"""What tests of `ingest` write, and what they ask of a history."""

HEADER = "model,run,id,y_true,y_pred\n"


def scores(history):
    rows = history.sql("SELECT model || '/' || run, n, accuracy FROM summary").rows()
    return {name: (n, accuracy) for name, n, accuracy in rows}


def paired(history):
    query = "SELECT run, n FROM comparison WHERE paired AND metric = 'accuracy'"
    return dict(history.sql(query).rows())


def stale(history):
    return history.sql("SELECT model || '/' || run FROM runs WHERE stale").to_series().to_list()


def append(path, text):
    with open(path, "a") as file:
        file.write(text)
    return path
