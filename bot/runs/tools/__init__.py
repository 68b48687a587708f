"""How the bot answers each tool call: the sandbox's tools under the policy, and tools of its own."""
