"""The fast loop of one site. It does no I/O and imports nothing of the slow loop.

Start with `monitor`, which follows a sample from its arrival to its alarm. `pipeline` holds the stages that
depend on the version of the predictors, and `hot_swap` changes that version without a gap. `screening`
runs the first two stages ahead in a replay. `saved_state` has the format of a monitor's state, and
`state_version_1` migrates that of the first release.
"""
