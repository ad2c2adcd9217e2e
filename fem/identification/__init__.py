"""Operational modal analysis by stochastic subspace identification (SSI). Start at `automated_ssi`.

octaves         splits a record into frequency bands
moments         accumulates each band's covariances
subspace        turns covariances into a state-space model and its poles
free_vibration  leaves out the times at which a train is on the deck
stabilisation   tells modes from spurious poles

`cable_force` stands apart: it finds a cable's force from the spectrum of one accelerometer on it.
"""
