"""Rules that give a closed form. Each is sound, and passes the job on where it does not apply."""
