"""A thread's workspace: its sandbox, its checkout, and what the sandbox may reach."""
