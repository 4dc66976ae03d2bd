ALTER TABLE planted DROP CONSTRAINT planted_pkey;
