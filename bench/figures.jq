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
def rounds(name): .variants[0].name as $base | .runs | group_by(.round)
    | map(INDEX(.variant) | 100 * (.[name].tps / .[$base].tps | log));

def soaks: .wall as $wall | .leaks[]
    | "  \(.variant): \(.verdict), \(.bytes_per_iteration | r(1)) B [\(.low | r(1)),\(.high | r(1))] over \(.iterations), \(.place // "-"), comes back: \(.comes_back // "-"), \($wall | r(0)) s in all";
