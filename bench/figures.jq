def r(places): if . == null then "-" else . * pow(10; places) | round / pow(10; places) end;
def percent: if . == null then null else (. - 1) * 100 end;
def mean: add / length;
def variance: mean as $m | map((. - $m) * (. - $m)) | add / (length - 1);
def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def spread: "median \(median | r(0)), \(min | r(0)) to \(max | r(0))";

# One comparison in a line.
def verdict: "\(.variant): \(.verdict) \(.ratio | percent | r(1))% [\(.low | percent | r(1)),\(.high | percent | r(1))], \(.rounds) rounds, \(.schedule)";
def verdicts: .wall as $wall | .comparisons[] | "\(verdict), \($wall | r(0)) s";

# From a report: for each round, the named variant against the first, in log percent.
def rounds($name): .variants[0].name as $base | .runs | group_by(.round)
    | map(INDEX(.variant) | 100 * (.[$name].tps / .[$base].tps | log));

def soaks: .wall as $wall | .leaks[]
    | "  \(.variant): \(.verdict), \(.bytes_per_iteration | r(1)) B [\(.low | r(1)),\(.high | r(1))] over \(.iterations), \(.place // "-"), comes back: \(.comes_back // "-"), \($wall | r(0)) s in all";

# From a report: the wall time of its rounds. From several: the share of that which was measured.
def rounds_time: .runs | unique_by([.cell, .round]) | map(.round_seconds) | add;
def measured_share: "\(100 * (map(.runs[].seconds) | add) / (map(rounds_time) | add) | r(0))% of the rounds' time measured";

def suite: .comparisons as $all | def count(holds): $all | map(select(holds)) | length;
    "\(.experiment): \(count(.cleared or (.verdict | IN("slower", "faster", "equivalent")))) of \($all | length) answered; \(count(.cleared)) cleared, \(count(.verdict == "slower")) slower, \(count(.verdict == "faster")) faster; \(rounds_time | r(0)) s of rounds, \(.wall | r(0)) s in all; \([.] | measured_share)";
