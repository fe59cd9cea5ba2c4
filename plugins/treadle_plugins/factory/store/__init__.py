"""The queue as it is stored. All of the factory's SQL is here."""
