"""Stand-ins for the outside services. Each runs as a process of its own on loopback."""
