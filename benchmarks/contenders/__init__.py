"""One file a contender, one function a task, each written as an expert would."""
