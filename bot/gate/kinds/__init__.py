"""One file for each kind of mutation. Each has the shape of `bot.gate.mutation.Mutation`."""
