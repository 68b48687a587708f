"""The playground behind `sayso demo`, and the stand-ins that it shares with the tests."""
