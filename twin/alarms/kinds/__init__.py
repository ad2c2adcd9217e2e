"""One evaluator for each kind of alarm rule.

A new kind takes a subclass of `Rule` in `twin/config/rules/`, a subclass of `SignalEvaluator` in a
module here, and one line in `registry.EVALUATORS`.
"""
