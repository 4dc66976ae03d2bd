\if :probe
SELECT benchprobe.txid();
\else
SELECT txid_current();
\endif
