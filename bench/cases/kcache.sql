-- Appended to a script: now and then, notes pg_stat_kcache's CPU microseconds for each transaction.
\set turn :turn + 1
\if :turn % :every = 0
SELECT (sum(plan_user_time + plan_system_time + exec_user_time + exec_system_time) * 1e6 / :turn)::bigint AS us FROM pg_stat_kcache() \gset
\shell echo :us >kcache.out
\endif
