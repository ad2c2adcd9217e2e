"""The slow loop, which makes a candidate version from recent records and promotes it if it is better.

`twin.jobs.retrain` runs the steps in this order: `dataset`, `sensor_validation`, `model_update`, `candidate`,
`comparisons` and `gate`. `baseline`, `gaps` and `acceptance` keep the gap alarm from following a damaged
bridge. docs/how-to/retraining.md describes the whole.
"""
