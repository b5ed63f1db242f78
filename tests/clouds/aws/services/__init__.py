"""Services that the stand-in answers itself, since moto lacks them or accepts too much."""
