"""The regression models, their solver and their standard errors."""
