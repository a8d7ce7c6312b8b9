#!/usr/bin/env bash
# A container that shows the test what it was given, then runs the lines the test sends it.
home=$1/$CONTAINER_ID
mkdir "$home"
mkfifo "$home/orders"
exec 3<>"$home/orders"
cp "$HADOOP_TOKEN_FILE_LOCATION" "$home/credentials"
env -0 >"$home/environment"
echo $$ >"$home/pid"
: >"$home/ready"
begun=
while :; do
  # The timeout lets traps run while no order comes. It can also strike in the middle of a line.
  if IFS= read -r -t 1 part <&3; then
    order=$begun$part begun=
    eval "$order"
  else
    begun+=$part
  fi
done
