"""The verbs that measure nothing: they prepare the models, or draw the results."""
