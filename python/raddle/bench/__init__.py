"""The benchmark, and the reading of machine code that it shares with the tests."""
