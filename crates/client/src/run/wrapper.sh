#!/bin/bash
# Runs "$@" in a container, and copies its logs to `raddle run`.
# Lines that start with # are not sent.
declare log socket greeting cut_off

give_up() {
  printf '\n%s\n' "$cut_off" >>"$log/stderr"
  exit 1
}
trap give_up USR1

# Waiting for the answers means that no task ends with its output unclaimed.
{ exec 3<>"$socket" 4<>"$socket" && echo "$greeting out" >&3 && echo "$greeting err" >&4; } || give_up
{ read -r -u 3 && read -r -u 4; } || give_up

# Through pipes, since `echo >/dev/stderr` would empty a file.
exec 5> >(exec cat >>"$log/stdout")
out=$!
exec 6> >(exec cat >>"$log/stderr" 5>&-)
err=$!
exec 2>/dev/null
(
  trap - INT QUIT
  exec >&5 2>&6 3>&- 4>&- 5>&- 6>&-
  if type -P -- "$1" >/dev/null || [[ $1 == */* && -e $1 ]]; then exec -- "$@"; fi
  echo "$1: no such program on this node" >&2
  exit 127
) &
task=$!
exec 5>&- 6>&-

tail -c +1 -f -s 0.02 --pid="$out" "$log/stdout" >&3 &
senders=("$!")
tail -c +1 -f -s 0.02 --pid="$err" "$log/stderr" >&4 &
senders+=("$!")

# Nothing more is sent to us, so this ends only when `raddle run` has gone.
(read -r -u 3 || kill -USR1 $$) &
watcher=$!
wait "$task"
status=$?
kill "$watcher"

# A process that the task left behind may hold the pipes open.
(sleep 2 && kill "$out" "$err") 3>&- 4>&- &
wait "${senders[@]}"
exit "$status"
