"""What the tests share: ways to build small models, run them on Pumice, and judge the results."""
