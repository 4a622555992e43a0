-- One row a finding about a model in a run, the most serious kinds first.
-- What should I look at?
SELECT * EXCLUDE (seriousness, place, line)
FROM _store.findings
ORDER BY seriousness, place, line
