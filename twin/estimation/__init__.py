"""From aligned rows to displacement: the site wired to the estimators in `models`."""
