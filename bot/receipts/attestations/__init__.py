"""Signed statements about pushes, which a repository's own CI can verify. Signing is apart from verifying."""
