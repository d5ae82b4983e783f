"""The stage that runs a case on the simulator under its checkers, and finds out which hazards do harm."""
