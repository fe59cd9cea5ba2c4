"""`treadle ui`: a live page over the factory's queue. It uses only the factory's public names."""
