"""Tables in and out: models, start distributions, policies and logs."""
