-- The indexes that the planner passes over for now. One that was built on rows that were lately updated
-- is not used while any older transaction that has written is open, in whichever database.
SELECT indexrelid::regclass FROM pg_index
WHERE indcheckxmin AND age(xmin) BETWEEN 0 AND age(pg_snapshot_xmin(pg_current_snapshot())::xid)
