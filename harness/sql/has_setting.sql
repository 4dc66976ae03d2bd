-- Whether setting $1 already has the value $2, however that is spelt.
SELECT to_json(held IS NOT DISTINCT FROM set_config($1, $2, true))
FROM (SELECT current_setting($1, true) AS held OFFSET 0) before
