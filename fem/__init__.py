"""The structure: bridge builders, the OpenSees runner, the modal model, loads and simulation."""
