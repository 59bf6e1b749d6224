#!/bin/bash
# Runs the rows that a pattern picks from the given packages, each in a process of its own with a time limit, so that
# one that fails, hangs or crashes stops no other. Usage: run.sh PATTERN PACKAGE...
set -u
rows=${1%%/*}
parts=${1#"$rows"}
shift

mkdir -p bin
program=$PWD/bin/bench.test
export BENCH_RESULTS=$PWD/bin/bench.md
: >"$BENCH_RESULTS"
# The first build of zot takes longer than a row may.
go run ./tests/tools/which zot distribution crane containerd2 >/dev/null

status=0 summary=
# Removed only at the end, because deleting many files slows down whoever makes the next ones.
disk=$(mktemp -d -t b.XXX)
export TMPDIR=$disk BENCH_DATA=$disk BENCH_TMPFS=$(mktemp -d -p /dev/shm b.XXX)
trap 'rm -rf "$disk" "$BENCH_TMPFS"' EXIT
for package; do
	go test -c -tags bench -o "$program" "$package" || { status=1; summary+="| $package | does not build | |"$'\n'; continue; }
	for row in $("$program" -test.list "$rows"); do
		[[ $row == TestFramework* || -n ${BENCH_SKIP:-} && $row =~ $BENCH_SKIP ]] && continue
		began=$SECONDS outcome=passed
		(cd "$package" && "$program" -test.v -test.timeout "${BENCH_TIMEOUT:-15m}" -test.run "^$row\$$parts") || outcome=FAILED status=1
		# A row that crashed has left its files.
		find "$disk" "$BENCH_TMPFS" -type f -size +1M -exec truncate -s 0 {} +
		summary+="| ${row#Test} | $outcome | $((SECONDS - began)) |"$'\n'
	done
done
[[ $summary ]] || { echo "No row matches $rows." >&2; exit 1; }
printf '\n| Row | Outcome | Seconds |\n|---|---|---|\n%s' "$summary" | tee -a "$BENCH_RESULTS"
echo "The tables are in $BENCH_RESULTS."
exit $status
