"""Many runs: making them on cores or a cluster, and comparing them."""
