"""What keeps work moving: DBOS's queues, the jobs that they run, and the workers that share them."""
