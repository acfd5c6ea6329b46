#!/bin/bash
# Runs a command, and then says how long it took. With CUSTODY_TIMES it also adds that line to the file of that name.
#
#   scripts/timed.sh NAME COMMAND...
name=$1
shift
started=$SECONDS
"$@"
status=$?
line=$(printf '%-16s %5d s  %s' "$name" $((SECONDS - started)) "$([ $status = 0 ] && echo passed || echo FAILED)")
echo "$line" | tee -a "${CUSTODY_TIMES:-/dev/null}"
exit $status
