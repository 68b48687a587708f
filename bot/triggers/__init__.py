"""Work that nobody typed. Each source makes a `Request` for a human owner, and its run ends at a card."""
