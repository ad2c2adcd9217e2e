"""From a structure to its modes and its modal model, through OpenSees."""
