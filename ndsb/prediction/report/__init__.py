"""`predict --report`: one self-contained page on a cruise or a season."""
