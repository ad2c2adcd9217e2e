class PredictorError(ValueError):
    """Predictors cannot be trained or loaded. The message names the cause and the fix."""
