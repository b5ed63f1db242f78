"""`make demo`: the real service on stand-in clouds, with a prompt that plays the tenant."""
