#!/bin/sh
# Runs the pipeline and then `gc`, and exits with the run's status. `gc` also runs if a version is not promoted.
trap : TERM # the run gets the signal too, and should be waited for
lexloom run "$@"
status=$?
case $status in 0 | 3) lexloom gc || exit ;; esac
exit $status
