-- Mostly asleep: 33 ms against 30 gives a ratio near 30/33.
SELECT pg_sleep(:ms / 1000.0);
