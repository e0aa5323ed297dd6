"""Statistics of shape: group differences and the evaluation of models."""
