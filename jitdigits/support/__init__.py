"""Files, text, threads, the stopwatch and the flag parser. Nothing here knows of digits."""
