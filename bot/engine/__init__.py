"""What keeps work moving. DBOS starts every job and timer; we add only the heartbeat and the fence."""
